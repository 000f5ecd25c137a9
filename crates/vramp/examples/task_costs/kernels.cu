// The least work that can be checked: one more than the count that it is given.
extern "C" __global__ void increment(const unsigned long long *from, unsigned long long *to) { *to = *from + 1; }
