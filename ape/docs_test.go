package ape_test

import (
	"regexp"
	"testing"
)

func TestDocumentedSourceCompiles(t *testing.T) {
	for _, path := range []string{"primer.md", "../docs/ape.md", "../docs/contracts.md"} {
		blocks := regexp.MustCompile("(?s)```ape\n(.*?)```").FindAllStringSubmatch(readFile(t, path), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no APE", path)
		}
		for _, block := range blocks {
			compile(t, block[1])
		}
	}
}
