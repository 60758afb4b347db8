package code

import (
	"encoding/binary"
	"os"
	"runtime"
)

// A processor holds Linux's numbers for one architecture.
type processor struct {
	audit   uint32 // how seccomp names it
	mmap    uint32
	refused []uint32 // memfd_create, shmget, msgget, semget, memfd_secret and io_uring_setup
}

var processors = map[string]processor{
	"amd64":   {0xc000003e, 9, []uint32{319, 29, 68, 64, 447, 425}},
	"arm64":   {0xc00000b7, 222, []uint32{279, 194, 186, 190, 447, 425}},
	"riscv64": {0xc00000f3, 222, []uint32{279, 194, 186, 190, 447, 425}},
}

// An instruction is one of classic BPF. A jump skips ifTrue or ifFalse instructions.
type instruction struct {
	code            uint16
	ifTrue, ifFalse uint8
	operand         uint32
}

// memoryFilter returns a seccomp program that refuses each way to hold memory which belongs to no
// process and no scratch folder, and so could not be counted. A refused call fails as if the
// kernel lacked it, which makes libraries fall back on files in /dev/shm.
func memoryFilter(p processor) []instruction {
	const (
		load, and, jumpIfEqual, jumpIfAtLeast, finish = 0x20, 0x54, 0x15, 0x35, 0x06
		// Offsets in the kernel's struct seccomp_data.
		callNumber, architecture, fourthArgument = 0, 4, 40

		firstX32Call    = 0x40000000
		sharedAnonymous = 0x01 | 0x20 // MAP_SHARED and MAP_ANONYMOUS
	)
	allow := instruction{code: finish, operand: 0x7fff0000}
	refuse := instruction{code: finish, operand: 0x00050000 | 38} // ENOSYS
	program := []instruction{
		// A 32-bit program has other numbers for the same calls.
		{code: load, operand: architecture},
		{code: jumpIfEqual, operand: p.audit, ifTrue: 1}, refuse,
		{code: load, operand: callNumber},
		{code: jumpIfAtLeast, operand: firstX32Call, ifFalse: 1}, refuse,
	}
	for _, call := range p.refused {
		program = append(program, instruction{code: jumpIfEqual, operand: call, ifFalse: 1}, refuse)
	}
	// An anonymous shared mapping keeps all of its pages for as long as one of them is mapped.
	return append(program,
		instruction{code: jumpIfEqual, operand: p.mmap, ifTrue: 1}, allow,
		instruction{code: load, operand: fourthArgument},
		instruction{code: and, operand: sharedAnonymous},
		instruction{code: jumpIfEqual, operand: sharedAnonymous, ifFalse: 1}, refuse,
		allow)
}

// openMemoryFilter returns a pipe from which bubblewrap can read this processor's filter.
func openMemoryFilter() (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	if err := binary.Write(writer, binary.LittleEndian, memoryFilter(processors[runtime.GOARCH])); err != nil {
		reader.Close()
		return nil, err
	}
	return reader, nil
}
