// Backward Euler with insulated ends, solved by the Thomas algorithm: elimination downwards, substitution upwards.
// mixing[k] couples level k to level k + 1.
extern "C" __global__ void implicit_diffusion(double* next, double* factors, const double* temperature,
                                              const double* mixing, int nx, int ny, int levels) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= nx || y >= ny) return;
    int plane = nx * ny, column = y * nx + x;
    double above = 0.0, factor = 0.0, value = 0.0;
    for (int k = 0; k < levels; k++) {
        int at = k * plane + column;
        double below = k < levels - 1 ? mixing[at] : 0.0;
        double pivot = 1.0 + above + below - above * factor;
        factor = below / pivot;
        value = (temperature[at] + above * value) / pivot;
        factors[at] = factor;
        next[at] = value;
        above = below;
    }
    for (int k = levels - 2; k >= 0; k--) {
        int at = k * plane + column;
        value = next[at] + factors[at] * value;
        next[at] = value;
    }
}
