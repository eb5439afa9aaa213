// Each thread sums the pull of all bodies on BODIES of them.
extern "C" __global__ void forces(float4* pull, const float4* __restrict__ bodies, int n) {
    __shared__ float4 tile[BLOCK];
    float4 own[BODIES], sum[BODIES];
    int first = blockIdx.x * BLOCK * BODIES + threadIdx.x;
    for (int b = 0; b < BODIES; b++) {
        own[b] = bodies[first + b * BLOCK];
        sum[b] = make_float4(0, 0, 0, 0);
    }
    for (int start = 0; start < n; start += BLOCK) {
        if (STAGED) {
            __syncthreads();
            tile[threadIdx.x] = bodies[start + threadIdx.x];
            __syncthreads();
        }
        constexpr int unroll = UNROLL;
#pragma unroll unroll
        for (int j = 0; j < BLOCK; j++) {
            float4 other = STAGED ? tile[j] : bodies[start + j];
            for (int b = 0; b < BODIES; b++) {
                float x = other.x - own[b].x, y = other.y - own[b].y, z = other.z - own[b].z;
                float inverse = rsqrtf(x * x + y * y + z * z + 0.01f);
                float scale = other.w * inverse * inverse * inverse;
                sum[b].x += x * scale;
                sum[b].y += y * scale;
                sum[b].z += z * scale;
            }
        }
    }
    for (int b = 0; b < BODIES; b++) pull[first + b * BLOCK] = sum[b];
}
