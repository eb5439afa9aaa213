// Each lane holds two of a head's 64 values. A query sees its own token and all earlier ones.
#include <cuda_fp16.h>

extern "C" __global__ void causal_attention(__half2* __restrict__ out, const __half2* __restrict__ q,
                                            const __half2* __restrict__ k, const __half2* __restrict__ v, int tokens,
                                            float scale) {
    int token = blockIdx.x * blockDim.y + threadIdx.y;
    if (token >= tokens) return;
    int base = blockIdx.y * tokens * 32 + threadIdx.x;
    float2 query = __half22float2(q[base + 32 * token]), sum = make_float2(0.0f, 0.0f);
    float highest = -1e30f, total = 0.0f;
    for (int t = 0; t <= token; t++) {
        float2 key = __half22float2(k[base + 32 * t]), value = __half22float2(v[base + 32 * t]);
        float score = scale * (query.x * key.x + query.y * key.y);
        for (int step = 16; step > 0; step /= 2) score += __shfl_xor_sync(0xffffffff, score, step);
        float raised = fmaxf(highest, score), decay = __expf(highest - raised), weight = __expf(score - raised);
        total = total * decay + weight;
        sum.x = sum.x * decay + weight * value.x;
        sum.y = sum.y * decay + weight * value.y;
        highest = raised;
    }
    out[base + 32 * token] = __floats2half2_rn(sum.x / total, sum.y / total);
}
