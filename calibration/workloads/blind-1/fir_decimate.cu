// Low-pass filter and decimate each channel. A block stages the input window of its outputs in shared memory.
__constant__ float coefficients[256];

extern "C" __global__ void fir_decimate(float* __restrict__ filtered, const float* __restrict__ signal, int outputs,
                                        int taps, int factor) {
    extern __shared__ float window[];
    int samples = outputs * factor + taps;
    const float* channel = signal + (size_t)blockIdx.y * samples;
    int first = blockIdx.x * blockDim.x * factor, span = blockDim.x * factor + taps;
    for (int k = threadIdx.x; k < span; k += blockDim.x) window[k] = first + k < samples ? channel[first + k] : 0.0f;
    __syncthreads();

    int out = blockIdx.x * blockDim.x + threadIdx.x;
    if (out >= outputs) return;
    float sum = 0.0f;
    for (int t = 0; t < taps; t++) sum += coefficients[t] * window[threadIdx.x * factor + t];
    filtered[(size_t)blockIdx.y * outputs + out] = sum;
}
