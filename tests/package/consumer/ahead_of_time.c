// A scaled matmul from C, with the runtime alone: on aligned memory, and then on memory that is not.
#include <my_kernels.h>

#include <stdio.h>
#include <string.h>

enum { kOne = 0x38, kScaleOfTwo = 128, kMostBytes = 1 << 16 };

static const char *device = "cpu";

static tile_tensor filled(int dtype, const int64_t *shape, int byte, int offset) {
  static char bytes[kMostBytes];
  void *data = NULL;
  memset(bytes, byte, sizeof bytes);
  if (tile_allocate(device, sizeof bytes, &data) || tile_copy_to_device(device, data, bytes, sizeof bytes))
    puts(tile_last_error());
  tile_tensor tensor = {device, data ? (char *)data + offset : NULL, dtype, 2, shape, NULL};
  return tensor;
}

static int is_right(int64_t m, int64_t n, int64_t k, int offset) {
  const int64_t blocks = (k + 31) / 32, shapes[][2] = {{m, k}, {n, k}, {m, blocks}, {n, blocks}, {m, n}};
  tile_tensor a = filled(TILE_F8E4M3, shapes[0], kOne, offset), b = filled(TILE_F8E4M3, shapes[1], kOne, 0);
  tile_tensor scale_a = filled(TILE_F8E8M0, shapes[2], kScaleOfTwo, 0);
  tile_tensor scale_b = filled(TILE_F8E8M0, shapes[3], kScaleOfTwo, 0), out = filled(TILE_F32, shapes[4], 0xFF, 0);
  static float result[kMostBytes / sizeof(float)];
  arguments_mx_matmul arguments = {
      .arg_a = &a, .arg_b = &b, .arg_scale_a = &scale_a, .arg_scale_b = &scale_b, .arg_alpha = 0.5, .arg_out = &out};
  if (launch_mx_matmul(arguments, NULL) || tile_copy_to_host(device, result, out.data, sizeof result))
    return puts(tile_last_error()), 0;
  for (int64_t i = 0; i < m * n; ++i)
    if (result[i] != 2 * k)
      return 0;

  // Again with a workspace of the caller's, which must be large enough.
  size_t needed = 0;
  void *workspace = NULL;
  arguments.arg_alpha = 1;
  if (workspace_bytes_mx_matmul(arguments, &needed) || tile_allocate(device, needed, &workspace) ||
      workspace_launch_mx_matmul(arguments, NULL, workspace, needed) ||
      tile_copy_to_host(device, result, out.data, sizeof result) || tile_release_workspace(device, NULL, NULL))
    return puts(tile_last_error()), 0;
  if (result[m * n - 1] != 4 * k || (needed > 0 && !workspace_launch_mx_matmul(arguments, NULL, workspace, needed - 1)))
    return 0;

  arguments.arg_scale_b = &out;
  int refuses_type = launch_mx_matmul(arguments, NULL) && strstr(tile_last_error(), "'scale_b'");
  arguments.arg_b = NULL;
  return refuses_type && launch_mx_matmul(arguments, NULL) && strstr(tile_last_error(), "'b'");
}

int main(int argc, char **argv) {
  device = argc > 1 ? argv[1] : device;
  int right = is_right(32, 48, 512, 0) && is_right(7, 9, 512, 0) && is_right(5, 3, 45, 1);
  puts(right ? "ok" : "WRONG");
  return !right;
}
