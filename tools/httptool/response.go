package httptool

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/tools/internal/web"
)

// maxErrorBody is how much of a failed response is read; the model is shown its start.
const maxErrorBody = 64 << 10

func (e *endpoint) read(response *http.Response, write bool) (toolgate.Output, error) {
	if write && response.StatusCode == http.StatusSeeOther {
		return toolgate.Output{Text: "Done; the result is at " + response.Header.Get("Location")}, nil
	}
	if response.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status is the news
		// Masked before it is cut, or the first half of a secret would show.
		detail := e.secrets.Hide(strings.TrimSpace(output(response.Header, body).Text))
		return toolgate.Output{}, web.Refusal(response, fmt.Sprintf("%.2000s", detail))
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, e.limit))
	switch _, tooLarge := err.(*http.MaxBytesError); {
	case tooLarge:
		return toolgate.Output{}, unusable("the response is larger than %d bytes", e.limit)
	case err != nil && write:
		return toolgate.Output{}, unusable("the server answered %d, but its response broke off", response.StatusCode)
	case err != nil:
		return toolgate.Output{}, fmt.Errorf("the response broke off: %w", err)
	case len(body) == 0:
		return toolgate.Output{Text: fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))}, nil
	}
	return output(response.Header, body), nil
}

func unusable(format string, args ...any) error {
	return guard.Permanent(toolgate.InvalidResult(toolgate.Fault{Rule: "result", Message: fmt.Sprintf(format, args...)}))
}

func output(header http.Header, body []byte) toolgate.Output {
	mediaType, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if block := llm.Media(mediaType, body); block != nil {
		return toolgate.Output{Media: llm.Content{block}}
	}
	charset, err := htmlindex.Get(parameters["charset"])
	if err != nil {
		charset = encoding.Nop
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), body)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return toolgate.Output{Text: fmt.Sprintf("[%d bytes of type %q, which cannot be shown]", len(body), mediaType)}
	}
	return toolgate.Output{Text: string(text)}
}
