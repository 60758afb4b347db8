package code

import "syscall"

// inodeSize is about what the kernel keeps for a file, even an empty one.
const inodeSize = 1 << 10

// bytesUsed returns the memory that a tmpfs holds, with files that are deleted but still open.
func bytesUsed(dir string) (int64, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	return int64(stat.Blocks-stat.Bfree)*int64(stat.Bsize) + int64(stat.Files-stat.Ffree)*inodeSize, err
}
