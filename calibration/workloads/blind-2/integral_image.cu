// table[y][x] becomes the sum of all pixels above and to the left of (x, y), inclusive.
extern "C" __global__ void scan_rows(unsigned* table, const unsigned char* src, int width, int height) {
    int lane = threadIdx.x, y = blockIdx.x * blockDim.y + threadIdx.y;
    if (y >= height) return;
    size_t row = ((size_t)blockIdx.y * height + y) * width;
    unsigned carry = 0;
    for (int first = 0; first < width; first += 32) {
        int x = first + lane;
        unsigned sum = x < width ? src[row + x] : 0;
        for (int step = 1; step < 32; step *= 2) {
            unsigned before = __shfl_up_sync(0xffffffff, sum, step);
            if (lane >= step) sum += before;
        }
        sum += carry;
        if (x < width) table[row + x] = sum;
        carry = __shfl_sync(0xffffffff, sum, 31);
    }
}

extern "C" __global__ void sum_columns(unsigned* table, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x >= width) return;
    unsigned* column = table + (size_t)blockIdx.y * height * width + x;
    unsigned sum = 0;
    for (int y = 0; y < height; y++) {
        sum += column[y * width];
        column[y * width] = sum;
    }
}
