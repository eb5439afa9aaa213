// Removes speckle noise. Pixels beyond the border repeat the nearest one.
constexpr int RADIUS = 2, SIDE = 2 * RADIUS + 1, COUNT = SIDE * SIDE, BLOCK_X = 32, BLOCK_Y = 8;

extern "C" __global__ void median_filter(unsigned char* __restrict__ dst, const unsigned char* __restrict__ src,
                                         int width, int height) {
    __shared__ unsigned char tile[BLOCK_Y + 2 * RADIUS][BLOCK_X + 2 * RADIUS];
    int left = blockIdx.x * BLOCK_X, top = blockIdx.y * BLOCK_Y;
    for (int row = threadIdx.y; row < BLOCK_Y + 2 * RADIUS; row += BLOCK_Y) {
        int y = min(max(top + row - RADIUS, 0), height - 1);
        for (int col = threadIdx.x; col < BLOCK_X + 2 * RADIUS; col += BLOCK_X)
            tile[row][col] = src[y * width + min(max(left + col - RADIUS, 0), width - 1)];
    }
    __syncthreads();

    int x = left + threadIdx.x, y = top + threadIdx.y;
    if (x >= width || y >= height) return;
    int window[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++) window[k] = tile[threadIdx.y + k / SIDE][threadIdx.x + k % SIDE];
#pragma unroll
    for (int a = 0; a <= COUNT / 2; a++) {
#pragma unroll
        for (int b = a + 1; b < COUNT; b++) {
            int smaller = min(window[a], window[b]);
            window[b] = max(window[a], window[b]);
            window[a] = smaller;
        }
    }
    dst[y * width + x] = window[COUNT / 2];
}
