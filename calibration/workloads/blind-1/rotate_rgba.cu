// Each output pixel is mapped back into the source and blended from four pixels. Outside it is transparent.
__device__ unsigned char blend(float a, float b, float c, float d, float fx, float fy) {
    float top = a + fx * (b - a), bottom = c + fx * (d - c);
    return (unsigned char)(top + fy * (bottom - top) + 0.5f);
}

extern "C" __global__ void rotate_rgba(uchar4* __restrict__ dst, const uchar4* __restrict__ src, int width, int height,
                                       float cosine, float sine) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float cx = 0.5f * width, cy = 0.5f * height;
    float u = cosine * (x - cx) + sine * (y - cy) + cx, v = cosine * (y - cy) - sine * (x - cx) + cy;
    int left = (int)floorf(u), top = (int)floorf(v);
    uchar4 pixel = make_uchar4(0, 0, 0, 0);
    if (left >= 0 && left < width - 1 && top >= 0 && top < height - 1) {
        const uchar4* corner = src + top * width + left;
        uchar4 a = corner[0], b = corner[1], c = corner[width], d = corner[width + 1];
        float fx = u - left, fy = v - top;
        pixel.x = blend(a.x, b.x, c.x, d.x, fx, fy);
        pixel.y = blend(a.y, b.y, c.y, d.y, fx, fy);
        pixel.z = blend(a.z, b.z, c.z, d.z, fx, fy);
        pixel.w = blend(a.w, b.w, c.w, d.w, fx, fy);
    }
    dst[y * width + x] = pixel;
}
