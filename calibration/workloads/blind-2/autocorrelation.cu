// Applies a Hann window to a frame, then each thread sums the products for its lags.
extern "C" __global__ void autocorrelation(float* correlation, const short* audio, int length, int lags) {
    extern __shared__ float frame[];
    const short* samples = audio + (size_t)blockIdx.x * length;
    for (int t = threadIdx.x; t < length; t += blockDim.x)
        frame[t] = samples[t] / 32768.0f * (0.5f - 0.5f * cospif(2.0f * t / (length - 1)));
    __syncthreads();

    for (int lag = threadIdx.x; lag < lags; lag += blockDim.x) {
        float sum = 0.0f;
        for (int t = 0; t < length - lag; t++) sum += frame[t] * frame[t + lag];
        correlation[(size_t)blockIdx.x * lags + lag] = sum;
    }
}
