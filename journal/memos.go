package journal

import "slices"

// CopyMemos gives e what [Memo] has kept for another entry, which stands for the same call at the
// same place. A history that is built again from the same messages thus decodes nothing again.
func (e *Entry) CopyMemos(from *Entry) { e.memos = slices.Clip(from.memos) }
