package store

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// isSurelyAt reports whether a path leads to a file. It asks for the inode's number alone. Once a file's
// times have been asked for, as by os.Stat, Linux gives its next write a new time, and then the sync
// has to write the inode too. That makes a small commit take a quarter longer.
func isSurelyAt(path string, file fs.FileInfo) bool {
	var now unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &now); err != nil || now.Mask&unix.STATX_INO == 0 {
		return false
	}
	opened, ok := file.Sys().(*syscall.Stat_t)
	return ok && now.Ino == opened.Ino && unix.Mkdev(now.Dev_major, now.Dev_minor) == uint64(opened.Dev)
}
