package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/llm"
)

// maxAttachedBytes is what fills a request once it is in base64.
const maxAttachedBytes = maxRequestBytes / 4 * 3

func readAttachments(paths []string) (blocks llm.Content, _ error) {
	room := maxAttachedBytes
	for _, path := range paths {
		data, err := readUpTo(path, room+1)
		if err != nil {
			return nil, usagef("--attach: %v", err)
		}
		if room -= len(data); room < 0 {
			return nil, usagef("--attach %s: the files are over the %d MiB that fit in a request", path, maxAttachedBytes>>20)
		}
		block, err := attachment(filepath.Base(path), data)
		if err != nil {
			return nil, usagef("--attach %s: %v", path, err)
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

func readUpTo(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}

// attachment goes by a file's content, since the API refuses an image whose stated type is wrong.
func attachment(name string, data []byte) (llm.Block, error) {
	if block := llm.Media(http.DetectContentType(data), data); block != nil {
		return block, nil
	}
	text, err := textfile.ReadAll(bytes.NewReader(data), maxRequestBytes)
	switch {
	case err != nil:
		return nil, err
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it is not PNG, JPEG, GIF, WebP, PDF or UTF-8 text")
	case llm.IsBlank(string(text)):
		return nil, errors.New("it is empty")
	}
	return json.Marshal(map[string]any{"type": "document", "title": name,
		"source": map[string]string{"type": "text", "media_type": "text/plain", "data": string(text)}})
}
