package pattern

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// StepsPerValue is the allowance for all the patterns on one input or result. It takes a fraction
// of a second, and covers an ordinary pattern on many megabytes of text.
const StepsPerValue = 100_000_000

// What work costs, in steps. A step is about the time that it takes to scan one byte.
const (
	stepsPerMatch       = 16
	stepsPerInstruction = 3
	stepsPerWideByte    = 5   // a byte of a character beyond ASCII, which is looked up in a list
	stepsPerParsedByte  = 500 // it also stands for the memory of the tree
)

// Limits on memory. Memory for joins is charged as steps.
const (
	maxChoices     = 1 << 22
	maxKeptEntries = 1 << 10 // of each buffer, between matches
)

// A Matcher matches patterns within one allowance of steps, which all its matches share. When
// that runs out, it reports no match from then on. The caller must ask [Matcher.Exhausted] before
// it relies on the absence of a match. A Matcher is not safe for concurrent use.
type Matcher struct {
	steps int
	// Joins record nothing while more steps than this are left. A match that ends early in a long
	// text would otherwise spend most of its time on making rows.
	recordFrom int

	program   []instruction
	text      string
	choices   []choice
	registers []int32
	rows      []int32  // for each join: where its row starts in visited, plus one; 0 until it is reached
	visited   []uint64 // rows of one bit for each position
}

// A choice is a place to go on from after a failure. If its instruction is restoreRegister, it
// undoes a write instead.
type choice struct {
	instruction int32
	position    int32 // or the register's old value
	count       int32 // the turns that an opScan has taken, or the index of the register
}

const (
	restoreRegister = -1
	unset           = -1
)

// Allow sets the number of steps that are left.
func (m *Matcher) Allow(steps int) { m.steps = steps }

// StepsLeft is negative once the allowance has run out.
func (m *Matcher) StepsLeft() int { return m.steps }

// Exhausted reports whether a match was given up, so that its result means nothing.
func (m *Matcher) Exhausted() bool { return m.steps < 0 }

// IsPattern reports whether text is a well-formed pattern.
func (m *Matcher) IsPattern(text string) bool {
	m.steps -= stepsPerMatch + len(text)*stepsPerParsedByte
	if m.Exhausted() {
		return false
	}
	_, err := parse(text)
	return err == nil
}

// Match reports whether p matches anywhere in text.
func (m *Matcher) Match(p *Pattern, text string) bool {
	if !m.begin(p, text) {
		return false
	}
	defer m.end()
	return m.search(p, 0) && !m.Exhausted()
}

// begin prepares for one search, which must be followed by end. It reports false if no steps are left.
func (m *Matcher) begin(p *Pattern, text string) bool {
	m.steps -= stepsPerMatch + (p.joins+p.registers)/4
	if len(text) >= unbounded {
		m.steps = -1
	}
	if m.Exhausted() {
		return false
	}
	m.program, m.text, m.recordFrom = p.program, text, m.steps-len(text)/4
	m.rows = append(m.rows, make([]int32, p.joins)...)
	for range p.registers {
		m.registers = append(m.registers, unset)
	}
	return true
}

func (m *Matcher) end() {
	m.program, m.text = nil, ""
	m.choices, m.registers, m.rows, m.visited = emptied(m.choices), emptied(m.registers), emptied(m.rows), emptied(m.visited)
}

func emptied[T any](buffer []T) []T {
	if cap(buffer) > maxKeptEntries {
		return nil
	}
	return buffer[:0]
}

// search tries each position at which a match could start, beginning with from.
func (m *Matcher) search(p *Pattern, from int) bool {
	if p.anchored {
		return from == 0 && m.run(0, 0)
	}
	for start := from; !m.Exhausted(); {
		start = m.nextStart(p, start)
		if m.run(0, start) {
			return true
		}
		if start == len(m.text) {
			break
		}
		_, width := utf8.DecodeRuneInString(m.text[start:])
		start += width
	}
	return false
}

// nextStart passes over the text that no match can start in.
func (m *Matcher) nextStart(p *Pattern, from int) int {
	text, start := m.text, from
	if p.prefix == "" {
		for viable := &p.program[0].viable; start < len(text) && !viable.has(text[start]); {
			start++
		}
		m.steps -= start - from
		return start
	}
	start = len(text)
	if offset := strings.Index(text[from:], p.prefix); offset >= 0 {
		start = from + offset
	}
	m.steps -= (start - from) / 4
	return start
}

// run reports whether the instructions from pc on reach an opAccept. If they do, the choices
// that they left stay on the stack.
func (m *Matcher) run(pc, at int) bool {
	base, turns := len(m.choices), 0
	for {
		m.steps -= stepsPerInstruction
		if m.Exhausted() {
			return false
		}
		i, ok := &m.program[pc], true
		pc++
		switch i.op {
		case opRead:
			at, ok = m.read(i, at)
		case opReadBackward:
			width := i.set.widthIfMember(utf8.DecodeLastRuneInString(m.text[:at]))
			m.steps -= stepsPerWideByte
			at, ok = at-width, width > 0
		case opScan:
			at, ok = m.scan(pc-1, at, turns)
			turns = 0
		case opBranch:
			pc = m.branch(pc, int(i.target), at)
		case opBranchAway:
			pc = m.branch(int(i.target), pc, at)
		case opJump:
			pc = int(i.target)
		case opJoin:
			ok = visit(m.row(i.index), at)
		case opAssert:
			ok = m.holds(i, at)
		case opLook:
			ok = m.look(i, pc, at)
			pc = int(i.target)
		case opRecord:
			m.write(i.index, int32(at))
		case opClear:
			for offset := range i.count {
				m.write(i.index+offset, unset)
			}
		case opAdvanced:
			ok = int(m.registers[i.index]) != at
		case opBackreference:
			at, ok = m.readGroup(i, at)
		case opAccept:
			return true
		}
		if ok {
			continue
		}
		c, found := m.backtrack(base)
		if !found {
			return false
		}
		pc, at, turns = int(c.instruction), int(c.position), int(c.count)
	}
}

func (m *Matcher) push(c choice) {
	m.steps -= stepsPerInstruction
	if len(m.choices) == cap(m.choices) {
		if len(m.choices) >= maxChoices {
			m.steps = -1
			return
		}
		m.steps -= len(m.choices) * stepsPerInstruction
		m.choices = slices.Grow(m.choices, max(len(m.choices), 16))
	}
	m.choices = append(m.choices, c)
}

// backtrack returns the latest choice above base, and undoes the writes that came after it.
func (m *Matcher) backtrack(base int) (choice, bool) {
	for len(m.choices) > base {
		c := m.choices[len(m.choices)-1]
		m.choices = m.choices[:len(m.choices)-1]
		if c.instruction != restoreRegister {
			return c, true
		}
		m.registers[c.count] = c.position
	}
	return choice{}, false
}

func (m *Matcher) write(register, value int32) {
	m.push(choice{restoreRegister, m.registers[register], register})
	m.registers[register] = value
}

// branch returns the instruction to go on with, and keeps the other as a choice if both are viable.
func (m *Matcher) branch(first, second, at int) int {
	if at < len(m.text) {
		if !m.program[first].viable.has(m.text[at]) {
			return second
		}
		if !m.program[second].viable.has(m.text[at]) {
			return first
		}
	}
	m.push(choice{instruction: int32(second), position: int32(at)})
	return first
}

func (m *Matcher) read(i *instruction, at int) (end int, ok bool) {
	for range i.count {
		width := m.widthAt(i.set, at)
		if width == 0 {
			return at, false
		}
		at += width
	}
	return at, true
}

// widthAt returns the width of the character at a position, or 0 if there is none or it is not in set.
func (m *Matcher) widthAt(set *characterSet, at int) int {
	m.steps--
	if at == len(m.text) || !set.firstBytes.has(m.text[at]) {
		return 0
	}
	if m.text[at] < utf8.RuneSelf {
		return 1
	}
	r, width := utf8.DecodeRuneInString(m.text[at:])
	m.steps -= width * stepsPerWideByte
	return set.widthIfMember(r, width)
}

// scan reads characters up to the next position from which the rest of the pattern is viable. It
// leaves a choice to read on from there.
func (m *Matcher) scan(pc, at, turns int) (end int, ok bool) {
	i, rest := &m.program[pc], &m.program[pc+1].viable
	row := m.row(i.index)
	m.steps -= stepsPerInstruction
	for ; visit(row, at); turns++ {
		width := 0
		if turns < int(i.count) {
			width = m.widthAt(i.set, at)
		}
		if at == len(m.text) || rest.has(m.text[at]) {
			if width > 0 {
				m.push(choice{int32(pc), int32(at + width), int32(turns + 1)})
			}
			return at, true
		}
		if width == 0 {
			break
		}
		at += width
	}
	return at, false
}

// row returns the positions that have reached a join. It is made when the first one does.
// It is nil if positions are not recorded.
func (m *Matcher) row(join int32) []uint64 {
	if join == noJoin || m.steps > m.recordFrom {
		return nil
	}
	length := len(m.text)/64 + 1
	if m.rows[join] == 0 {
		m.rows[join] = int32(len(m.visited)) + 1
		m.steps -= 16 * length // two steps for each byte
		m.visited = append(m.visited, make([]uint64, length)...)
	}
	return m.visited[m.rows[join]-1:][:length]
}

// visit adds a position to a row, and reports whether it is new there.
func visit(row []uint64, at int) bool {
	if row == nil {
		return true
	}
	word, bit := &row[at>>6], uint64(1)<<(at&63)
	isNew := *word&bit == 0
	*word |= bit
	return isNew
}

// look runs a lookaround, whose instructions start at pc. A lookaround is never entered again
// after a later failure, so its choices are dropped. The groups that it set stay set.
func (m *Matcher) look(i *instruction, pc, at int) bool {
	base := len(m.choices)
	m.steps -= stepsPerInstruction
	found := m.run(pc, at)
	if m.Exhausted() {
		return false
	}
	m.steps -= len(m.choices) - base
	writes := slices.DeleteFunc(m.choices[base:], func(c choice) bool { return c.instruction != restoreRegister })
	m.choices = m.choices[:base+len(writes)]
	return found != i.negated
}

func (m *Matcher) holds(i *instruction, at int) bool {
	switch i.assertion {
	case textStart:
		return at == 0
	case textEnd:
		return at == len(m.text)
	}
	m.steps -= 2 * stepsPerWideByte
	before, _ := utf8.DecodeLastRuneInString(m.text[:at])
	after, _ := utf8.DecodeRuneInString(m.text[at:])
	switch i.assertion {
	case lineStart:
		return at == 0 || lineEnds.contains(before)
	case lineEnd:
		return at == len(m.text) || lineEnds.contains(after)
	}
	word := wordCharacters(i.ignoreCase)
	isBoundary := word.contains(before) != word.contains(after)
	return isBoundary == (i.assertion == wordBoundary)
}

// readGroup reads the text that a group captured. A group that is not set reads nothing.
func (m *Matcher) readGroup(i *instruction, at int) (end int, ok bool) {
	from, to := m.registers[i.index], m.registers[i.index+1]
	if from == unset || to == unset {
		return at, true
	}
	captured := m.text[from:to]
	m.steps -= len(captured) * stepsPerWideByte
	end = at
	for range captured { // by characters, since another case may have another width
		var width int
		if i.backward {
			_, width = utf8.DecodeLastRuneInString(m.text[:end])
			end -= width
		} else {
			_, width = utf8.DecodeRuneInString(m.text[end:])
			end += width
		}
	}
	read := m.text[min(at, end):max(at, end)]
	return end, read == captured || i.ignoreCase && strings.EqualFold(read, captured)
}
