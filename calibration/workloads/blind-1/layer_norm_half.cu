// y = LayerNorm(x + skip). The row is read twice: once for its statistics, and once to normalise it.
#include <cuda_fp16.h>

__device__ float warp_sum(float value) {
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(0xffffffff, value, step);
    return value;
}

extern "C" __global__ void layer_norm_half(__half2* __restrict__ y, const __half2* __restrict__ x,
                                           const __half2* __restrict__ skip, const __half2* __restrict__ gamma,
                                           const __half2* __restrict__ beta, int pairs) {
    __shared__ float sums[32], squares[32];
    size_t row = (size_t)blockIdx.x * pairs;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;

    float sum = 0.0f, square = 0.0f;
    for (int k = threadIdx.x; k < pairs; k += blockDim.x) {
        float2 v = __half22float2(__hadd2(x[row + k], skip[row + k]));
        sum += v.x + v.y;
        square += v.x * v.x + v.y * v.y;
    }
    sum = warp_sum(sum);
    square = warp_sum(square);
    if (lane == 0) {
        sums[warp] = sum;
        squares[warp] = square;
    }
    __syncthreads();
    float mean = warp_sum(lane < warps ? sums[lane] : 0.0f) / (2 * pairs);
    float variance = warp_sum(lane < warps ? squares[lane] : 0.0f) / (2 * pairs) - mean * mean;
    float scale = rsqrtf(variance + 1e-5f);

    for (int k = threadIdx.x; k < pairs; k += blockDim.x) {
        float2 v = __half22float2(__hadd2(x[row + k], skip[row + k]));
        __half2 normal = __floats2half2_rn((v.x - mean) * scale, (v.y - mean) * scale);
        y[row + k] = __hfma2(normal, gamma[k], beta[k]);
    }
}
