// Each thread inserts the values of its segment one by one into a sorted private list, then writes the list out.
extern "C" __global__ void insertion_segments(float* sorted, const float* values, const int* offsets, int segments) {
    int segment = blockIdx.x * blockDim.x + threadIdx.x;
    if (segment >= segments) return;
    int first = offsets[segment], count = offsets[segment + 1] - first;
    float list[LONGEST];
    for (int k = 0; k < count; k++) {
        float value = values[first + k];
        int hole = k;
        while (hole > 0 && list[hole - 1] > value) {
            list[hole] = list[hole - 1];
            hole--;
        }
        list[hole] = value;
    }
    for (int k = 0; k < count; k++) sorted[first + k] = list[k];
}
