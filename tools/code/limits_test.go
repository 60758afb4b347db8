package code_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/tools/code"
)

func TestTheMemoryLimitCoversAllThatAScriptHolds(t *testing.T) {
	// Each script tries to hold 160 MiB or more, in parts that are each within the limit.
	const prelude = "import ctypes, mmap, os, time\npart = b'x' * (40 << 20)\n"
	for name, script := range map[string]string{
		"memfd": "for _ in range(4): os.write(os.memfd_create('m'), part)",
		"System V": `c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p
for _ in range(4):
    id = c.shmget(0, len(part), 0o1600); assert id >= 0
    at = c.shmat(id, None, 0); ctypes.memmove(at, part, len(part)); c.shmdt(ctypes.c_void_p(at))`,
		"shared mappings": "kept = []\nfor _ in range(4):\n    m = mmap.mmap(-1, len(part)); m.write(part); m.resize(4096); kept.append(m)",
		"mappings of /dev/zero": `kept = []
for _ in range(4):
    m = mmap.mmap(os.open('/dev/zero', os.O_RDWR), len(part)); m.write(part); kept.append(m)
    second_page = ctypes.addressof(ctypes.c_char.from_buffer(m)) + mmap.PAGESIZE
    ctypes.CDLL(None).munmap(ctypes.c_void_p(second_page), ctypes.c_size_t(len(part) - mmap.PAGESIZE))`,
		"temporary files": "for name in '/tmp/a', '/tmp/b', '/dev/shm/a', '/dev/shm/b': open(name, 'wb').write(part)",
		"deleted files":   "for dir in '/tmp', '/tmp', '/dev/shm', '/dev/shm': os.write(os.open(dir, os.O_TMPFILE | os.O_RDWR), part)",
		"processes":       "for _ in range(4):\n    if os.fork() == 0: own = part.upper(); time.sleep(20); os._exit(0)",
	} {
		t.Run(name, func(t *testing.T) {
			got := newBox(t, code.Config{MaxMemory: 128 << 20}).run("python", prelude+script+"\ntime.sleep(10); print('held')")
			refused := got.ExitCode == 1 && (strings.Contains(got.Output, "OSError") || strings.Contains(got.Output, "AssertionError"))
			killed := got.ExitCode == 137 && strings.Contains(got.Output, "more than 128 MiB")
			if !refused && !killed {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestScriptsWithinTheMemoryLimitCanForkAndShare(t *testing.T) {
	b := newBox(t, code.Config{MaxMemory: 128 << 20})
	forks := `import os, time
shared = b'x' * (60 << 20)
for _ in range(4):
    if os.fork() == 0: time.sleep(0.3); os._exit(0)
for _ in range(4): os.wait()
print(open('/dev/zero', 'rb').read(2))`
	if got := b.run("python", forks); got != (code.Outcome{Output: `b'\x00\x00'` + "\n"}) {
		t.Errorf("forks that share their memory: %+v", got)
	}
	pool := `import multiprocessing as mp
if __name__ == '__main__':
    with mp.Pool(2) as pool: print(pool.map(abs, [-1, -2]), mp.Value('i', 3).value)`
	if got := newBox(t, code.Config{}).run("python", pool); got != (code.Outcome{Output: "[1, 2] 3\n"}) {
		t.Errorf("multiprocessing: %+v", got)
	}
}

func TestAScriptCannotLockLaterOnesOut(t *testing.T) {
	b := newBox(t, code.Config{})
	const denyNewFiles = `python3 -c "import os, struct; os.setxattr('.', 'system.posix_acl_default', struct.pack('<I' + 'HHi' * 3, 2, 1, 0, -1, 4, 0, -1, 32, 0, -1))"`
	for _, script := range []string{"chmod 000 .", "chmod 500 .", "chmod 777 .", "chmod 000 lib/deep lib", denyNewFiles} {
		b.run("sh", script)
		if info, err := os.Stat(b.work); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("after %s, the work folder is %v, %v", script, info.Mode(), err)
		}
		for _, next := range []string{"echo ran", "# filename: lib/deep/next.sh\necho ran"} {
			if got := b.run("sh", next); got != (code.Outcome{Output: "ran\n"}) {
				t.Errorf("after %s: %+v", script, got)
			}
		}
	}
	if got := names(t, b.work); !slices.Equal(got, []string{"lib"}) {
		t.Errorf("the work folder holds %v", got)
	}
	if err := os.Chmod(b.work, 0); err != nil { // as a script leaves it if this program is killed
		t.Fatal(err)
	}
	if got := b.run("sh", "echo ran"); got.Output != "ran\n" {
		t.Errorf("got %+v", got)
	}
}

func TestTheWorkFolderHoldsNothingThatIsMountedOrRun(t *testing.T) {
	standIn(t, code.Docker, "")
	work := t.TempDir()
	venv := filepath.Join(work, "venv")
	if err := os.Symlink(t.TempDir(), venv); err != nil {
		t.Skip(err)
	}
	_, err := code.Tool(code.Config{WorkDir: work, Sandbox: code.Docker, ReadOnly: []string{venv}})
	if err == nil || !strings.Contains(err.Error(), "keep read-only paths out") {
		t.Errorf("a read-only path: %v", err)
	}
	t.Setenv("PATH", filepath.Join(venv, "bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	_, err = code.Tool(code.Config{WorkDir: work, Sandbox: code.Docker})
	if err == nil || !strings.Contains(err.Error(), "on PATH") {
		t.Errorf("a folder on PATH: %v", err)
	}
}
