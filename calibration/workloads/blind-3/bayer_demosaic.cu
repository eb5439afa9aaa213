// The sensor's pattern is RGGB. Beyond the border it is mirrored, which keeps each site's colour.
__constant__ float colour_matrix[3][3];

extern "C" __global__ void bayer_demosaic(unsigned char* __restrict__ rgb, const unsigned short* __restrict__ raw,
                                          int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int west = x > 0 ? x - 1 : 1, east = x < width - 1 ? x + 1 : width - 2;
    const unsigned short* row = raw + y * width;
    const unsigned short *up = y > 0 ? row - width : row + width, *down = y < height - 1 ? row + width : row - width;

    // `along` is the colour other than green that this row holds, and `across` the one that it lacks.
    float green, along, across;
    if ((x + y) % 2) {
        green = row[x];
        along = 0.5f * (row[west] + row[east]);
        across = 0.5f * (up[x] + down[x]);
    } else {
        along = row[x];
        green = 0.25f * (row[west] + row[east] + up[x] + down[x]);
        across = 0.25f * (up[west] + up[east] + down[west] + down[east]);
    }
    float red = y % 2 ? across : along, blue = y % 2 ? along : across;
    for (int c = 0; c < 3; c++) {
        float linear = colour_matrix[c][0] * red + colour_matrix[c][1] * green + colour_matrix[c][2] * blue;
        float encoded = __powf(__saturatef(linear * (1.0f / 4095)), 1.0f / 2.2f);
        rgb[3 * (y * width + x) + c] = (unsigned char)(255.0f * encoded + 0.5f);
    }
}
