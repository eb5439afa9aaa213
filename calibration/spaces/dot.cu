extern "C" __global__ void dot(float* total, const float* __restrict__ a, const float* __restrict__ b, int n) {
    __shared__ float parts[BLOCK];
    float sum = 0;
    for (int k = 0; k < ITEMS; k++) {
        int i = blockIdx.x * BLOCK * ITEMS + (ADJACENT ? threadIdx.x * ITEMS + k : k * BLOCK + threadIdx.x);
        if (i < n) sum += a[i] * b[i];
    }
    if (SHUFFLE) {
        for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
        if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
    } else {
        parts[threadIdx.x] = sum;
        for (int step = BLOCK / 2; step > 0; step /= 2) {
            __syncthreads();
            if (threadIdx.x < step) parts[threadIdx.x] += parts[threadIdx.x + step];
        }
        if (threadIdx.x == 0) atomicAdd(total, parts[0]);
    }
}
