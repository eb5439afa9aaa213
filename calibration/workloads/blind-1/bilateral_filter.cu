// A weighted mean of the neighbourhood, in which weights fall off with distance and with difference in brightness.
extern "C" __global__ void bilateral_filter(float* dst, const float* src, int width, int height, int radius,
                                            float space_falloff, float range_falloff) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float centre = src[y * width + x], sum = 0.0f, total_weight = 0.0f;
    for (int dy = -radius; dy <= radius; dy++) {
        int row = min(max(y + dy, 0), height - 1);
        for (int dx = -radius; dx <= radius; dx++) {
            float value = src[row * width + min(max(x + dx, 0), width - 1)];
            float difference = value - centre;
            float weight = expf(-(dx * dx + dy * dy) * space_falloff - difference * difference * range_falloff);
            sum += weight * value;
            total_weight += weight;
        }
    }
    dst[y * width + x] = sum / total_weight;
}
