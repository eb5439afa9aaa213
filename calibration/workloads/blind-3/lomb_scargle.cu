// Spectral power of series with a mean of zero; one thread per series and frequency.
extern "C" __global__ void lomb_scargle(double* power, const double* times, const double* values, const int* offsets,
                                        int frequencies, double spacing) {
    int series = blockIdx.x, f = blockIdx.y * blockDim.x + threadIdx.x;
    if (f >= frequencies) return;
    double omega = (f + 1) * spacing, yc = 0.0, ys = 0.0, cc = 0.0, ss = 0.0, cs = 0.0;
    for (int k = offsets[series], end = offsets[series + 1]; k < end; k++) {
        double s, c;
        sincos(omega * times[k], &s, &c);
        yc += values[k] * c;
        ys += values[k] * s;
        cc += c * c;
        ss += s * s;
        cs += c * s;
    }
    double s, c;
    sincos(0.5 * atan2(2.0 * cs, cc - ss), &s, &c);
    double even = c * yc + s * ys, odd = c * ys - s * yc;
    power[(size_t)series * frequencies + f] = 0.5 * (even * even / (c * c * cc + 2.0 * c * s * cs + s * s * ss) +
                                                     odd * odd / (c * c * ss - 2.0 * c * s * cs + s * s * cc));
}
