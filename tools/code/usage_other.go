//go:build !linux

package code

import "errors"

// bytesUsed is needed only with bubblewrap, which runs only on Linux.
func bytesUsed(string) (int64, error) { return 0, errors.ErrUnsupported }
