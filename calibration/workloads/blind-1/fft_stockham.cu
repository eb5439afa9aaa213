// Complex forward FFT of many short signals. The stages alternate between two halves of shared memory.
extern "C" __global__ void fft_stockham(float2* __restrict__ spectrum, const float2* __restrict__ signal, int points) {
    extern __shared__ float2 stage[];
    float2 *from = stage, *to = stage + points;
    size_t base = (size_t)blockIdx.x * points;
    for (int k = threadIdx.x; k < points; k += blockDim.x) from[k] = signal[base + k];
    __syncthreads();

    int half = points / 2;
    for (int span = 1; span < points; span *= 2) {
        for (int j = threadIdx.x; j < half; j += blockDim.x) {
            int k = j & (span - 1);
            float s, c;
            __sincosf(-3.14159265f * k / span, &s, &c);
            float2 a = from[j], b = from[j + half];
            float2 turned = make_float2(b.x * c - b.y * s, b.x * s + b.y * c);
            int at = 2 * (j - k) + k;
            to[at] = make_float2(a.x + turned.x, a.y + turned.y);
            to[at + span] = make_float2(a.x - turned.x, a.y - turned.y);
        }
        __syncthreads();
        float2* done = to;
        to = from;
        from = done;
    }
    for (int k = threadIdx.x; k < points; k += blockDim.x) spectrum[base + k] = from[k];
}
