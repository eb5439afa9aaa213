// Every warp goes through a table of constants n times, four words to a turn.
__constant__ float weights[1024];

extern "C" __global__ void table(float* out, int n, int words) {
    float sum = 0.0f, x = out[threadIdx.x];
#pragma unroll 1
    for (int i = 0; i < n; i++) {
#pragma unroll 1
        for (int j = 0; j < words; j += 4)
            for (int u = 0; u < 4; u++) sum += x * weights[j + u];
    }
    if (sum != 0.0f) out[0] = sum;
}
