// Command release builds the toolgate binary for each target, and writes its archive and a file of
// checksums. Run it in the repository's top folder:
//
//	go run ./scripts/release [-out dist] [-targets linux/amd64,windows/arm64] VERSION
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	allTargets = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"
	stamp      = "github.com/toolgate/toolgate/cmd/toolgate/internal/cli.release"
)

var (
	versionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)
	targetForm  = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9]+$`)
)

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "the `folder` to write to")
	targets := flag.String("targets", allTargets, "the `OS/ARCH` pairs to build, with commas between")
	flag.Parse()
	if err := release(*out, strings.Join(flag.Args(), " "), strings.Split(*targets, ",")); err != nil {
		log.Fatal("release: ", err)
	}
}

func release(out, version string, targets []string) error {
	if !versionForm.MatchString(version) {
		return fmt.Errorf("give one version after the flags, such as v0.1.0, not %q", version)
	}
	for _, target := range targets {
		if !targetForm.MatchString(target) {
			return fmt.Errorf("a target is OS/ARCH, such as linux/amd64, not %q", target)
		}
	}
	if _, err := os.Stat("cmd/toolgate"); err != nil {
		return errors.New("run this in the repository's top folder")
	}
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var checksums []byte
	for _, target := range targets {
		log.Print("building ", target)
		name, archive, err := build(version, target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums, 0o666)
}

// build returns the name and content of a target's archive.
func build(version, target string) (name string, archive []byte, err error) {
	goos, goarch, _ := strings.Cut(target, "/")
	program, extension, pack := "toolgate", ".tar.gz", packTar
	if goos == "windows" {
		program, extension, pack = "toolgate.exe", ".zip", packZip
	}
	scratch, err := os.MkdirTemp("", "toolgate-release-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(scratch)

	binary := filepath.Join(scratch, program)
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w -X "+stamp+"="+version, "-o", binary, "./cmd/toolgate")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return "", nil, err
	}
	folder := fmt.Sprintf("toolgate_%s_%s_%s", version, goos, goarch)
	var members []member
	paths := []string{binary, "LICENSE"}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*", "examples/*/*.*", "examples/*/*/*.*"} { // the guides use the examples
		matches, _ := filepath.Glob(pattern) // the patterns are valid
		paths = append(paths, matches...)
	}
	for _, path := range paths {
		m := member{name: folder + "/" + filepath.ToSlash(path), mode: 0o644}
		if path == binary {
			m.name, m.mode = folder+"/"+filepath.Base(path), 0o755 // stated, because a Windows builder's files have no such bit
		}
		if m.content, err = os.ReadFile(path); err != nil {
			return "", nil, err
		}
		members = append(members, m)
	}
	archive, err = pack(members)
	return folder + extension, archive, err
}
