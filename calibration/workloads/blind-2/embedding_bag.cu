// Each lane sums four columns of the rows that its bag names, with 8-byte loads.
#include <cuda_fp16.h>

struct __align__(8) Half4 {
    __half2 low, high;
};

extern "C" __global__ void embedding_bag(float4* __restrict__ pooled, const Half4* __restrict__ table,
                                         const int* __restrict__ offsets, const int* __restrict__ ids, int bags,
                                         int quads) {
    int bag = blockIdx.x * blockDim.y + threadIdx.y;
    if (bag >= bags) return;
    int begin = offsets[bag], end = offsets[bag + 1];
    float scale = 1.0f / max(end - begin, 1);
    for (int quad = threadIdx.x; quad < quads; quad += 32) {
        float4 sum = make_float4(0.0f, 0.0f, 0.0f, 0.0f);
        for (int k = begin; k < end; k++) {
            Half4 entry = table[(size_t)ids[k] * quads + quad];
            float2 low = __half22float2(entry.low), high = __half22float2(entry.high);
            sum.x += low.x, sum.y += low.y, sum.z += high.x, sum.w += high.y;
        }
        pooled[(size_t)bag * quads + quad] = make_float4(scale * sum.x, scale * sum.y, scale * sum.z, scale * sum.w);
    }
}
