//go:build !linux

package store

import "io/fs"

// isSurelyAt has no quicker way than os.Stat here.
func isSurelyAt(string, fs.FileInfo) bool { return false }
