// For each pixel of the left image, the shift at which its window best matches the right image.
constexpr int SIDE = 2 * RADIUS + 1;

extern "C" __global__ void stereo_match(unsigned char* __restrict__ disparity, const unsigned char* __restrict__ left,
                                        const unsigned char* __restrict__ right, int width, int height,
                                        int disparities) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    size_t at = ((size_t)blockIdx.z * height + y) * width + x;
    int best = 0;
    if (x >= RADIUS && x < width - RADIUS && y >= RADIUS && y < height - RADIUS) {
        size_t corner = at - RADIUS * width - RADIUS;
        int window[SIDE * SIDE];
#pragma unroll
        for (int k = 0; k < SIDE * SIDE; k++) window[k] = left[corner + k / SIDE * width + k % SIDE];
        unsigned lowest = 0xffffffff;
        for (int d = 0; d < disparities && d <= x - RADIUS; d++) {
            const unsigned char* shifted = right + corner - d;
            unsigned cost = 0;
#pragma unroll
            for (int k = 0; k < SIDE * SIDE; k++) cost = __sad(window[k], shifted[k / SIDE * width + k % SIDE], cost);
            if (cost < lowest) lowest = cost, best = d;
        }
    }
    disparity[at] = best;
}
