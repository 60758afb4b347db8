package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"strings"
	"testing"
)

var program = member{name: "folder/toolgate", mode: 0o755, content: []byte("a program")}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func checkProgram(t *testing.T, name string, mode fs.FileMode, content io.Reader) {
	t.Helper()
	if got := must(io.ReadAll(content)); name != program.name || mode != program.mode || !bytes.Equal(got, program.content) {
		t.Errorf("unpacked %s, %v, %q", name, mode, got)
	}
}

func TestTarKeepsNameModeAndContent(t *testing.T) {
	archive := tar.NewReader(must(gzip.NewReader(bytes.NewReader(must(packTar([]member{program}))))))
	header := must(archive.Next())
	checkProgram(t, header.Name, header.FileInfo().Mode(), archive)
}

func TestZipKeepsNameModeAndContent(t *testing.T) {
	packed := must(packZip([]member{program}))
	file := must(zip.NewReader(bytes.NewReader(packed), int64(len(packed)))).File[0]
	checkProgram(t, file.Name, file.Mode(), must(file.Open()))
}

func TestBadUsage(t *testing.T) {
	for _, c := range []struct{ version, target, want string }{
		{"", "linux/amd64", "give one version"},
		{"v0.1.0 -out x", "linux/amd64", "after the flags"},
		{"v0.1.0", "linux", "OS/ARCH"},
		{"v0.1.0", "linux/amd64", "top folder"},
	} {
		if err := release(t.TempDir(), c.version, []string{c.target}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q for %s: got %v, want %q", c.version, c.target, err, c.want)
		}
	}
}
