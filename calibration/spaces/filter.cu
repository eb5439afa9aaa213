constexpr int TAPS = 48;

extern "C" __global__ void filter(float* __restrict__ out, const float* __restrict__ in, const float* __restrict__ taps) {
    __shared__ float tile[BLOCK * OUTPUTS + TAPS];
    int first = blockIdx.x * BLOCK * OUTPUTS;
    if (STAGED) {
        for (int i = threadIdx.x; i < BLOCK * OUTPUTS + TAPS; i += BLOCK) tile[i] = in[first + i];
        __syncthreads();
    }
    auto place = [](int k) { return ADJACENT ? threadIdx.x * OUTPUTS + k : k * BLOCK + threadIdx.x; };
    float sum[OUTPUTS] = {};
#pragma unroll
    for (int t = 0; t < TAPS; t++)
        for (int k = 0; k < OUTPUTS; k++) sum[k] += taps[t] * (STAGED ? tile[place(k) + t] : in[first + place(k) + t]);
    for (int k = 0; k < OUTPUTS; k++) out[first + place(k)] = sum[k];
}
