// Package logs reads the conversations in the logs that agents, SDKs and tracing tools write.
//
// Reading has four steps:
//
//   - A splitter cuts a file into records: its lines, or the elements of its array.
//   - A decoder makes pieces of a record. A piece is a conversation so far, an addition to one, or one
//     run of a tool. The format is recognised record by record, and message by message.
//   - The joiner puts the pieces of one conversation in a group, and holds the group while more may come.
//   - An assembler makes a [Conversation] of a group, in which each message and call appears once.
package logs

import (
	"context"
	"io"
	"iter"
	"runtime"
	"time"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/ordered"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Options say how to read what a log leaves open.
type Options struct {
	// Member is the dotted path of the messages in each record. If it is empty, they are searched for.
	Member string
	// Zone is the zone of timestamps that have no offset. Nil means UTC.
	Zone *time.Location
	// IsTool reports whether a name is known to be a tool's. It may be nil. ListsTools says that it knows them all.
	IsTool     func(name string) bool
	ListsTools bool
}

// A Place is where a record starts. Lines count from 1.
type Place struct {
	File string
	Line int
}

// A Conversation is what the logs say of one conversation, or why a record could not be read.
type Conversation struct {
	Place
	Err error
	// IsOtherFile means that there is no conversation: the file was found in a folder and is not a log.
	IsOtherFile bool
	// LacksStart means that its earlier records were too far back in the logs to be joined to it.
	LacksStart bool
	// Incomplete says why it seems to have had other calls than those that were read, if it does.
	Incomplete string

	// Messages are in Claude's form. What a model wrote in the user's role, such as a summary or a
	// sub-agent's task, is in the assistant's role.
	Messages []llm.Message
	// Calls describes the tool_use blocks of Messages. The id of each block is its index here.
	Calls []Call
	Tools []llm.Tool
	// Context is the object that the log gives for contracts to read, or nil.
	Context rawjson.Value

	size int
}

// A Call says where and when a call was logged.
type Call struct {
	Place
	At time.Time // zero if the log does not say
	// IsRepeat means that an earlier conversation had this very call, as when a session was forked.
	IsRepeat bool
}

// Size returns about how many bytes the conversation holds.
func (c *Conversation) Size() int { return c.size }

// pause is how long a stream is silent before the conversations that seem complete are yielded.
const pause = time.Second

// Read yields the conversations in the files. One that is spread over several records is yielded
// when the files end, or when so much has followed its last record that it must make room.
func Read(ctx context.Context, files []File, options Options) iter.Seq[*Conversation] {
	return func(yield func(*Conversation) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		decoded := ordered.Map(ctx, batches(files), runtime.GOMAXPROCS(0), options.decodeBatch)
		j := newJoiner(func(c *Conversation) {
			if ctx.Err() == nil && !yield(c) {
				cancel()
			}
		})
		var silence <-chan time.Time
		for {
			select {
			case b, more := <-decoded:
				if !more {
					j.finish()
					return
				}
				for _, p := range b.pieces {
					j.add(p)
				}
				if silence = nil; b.file.Stream != nil {
					silence = time.After(pause)
				}
			case <-silence:
				j.releaseSaved()
			}
		}
	}
}

const batchBytes = 64 << 10

// A batch is consecutive records of one file, which go to a worker together.
type batch struct {
	file    *File
	records []record
	size    int
	pieces  []*piece
}

type record struct {
	text []byte
	line int
	err  error
}

func (b *batch) Size() int { return b.size }

func batches(files []File) iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		for i := range files {
			file := files[i]
			file.index = i
			if !file.readBatches(yield) {
				return
			}
		}
	}
}

func (f *File) readBatches(yield func(*batch) bool) (more bool) {
	log, err := f.open()
	if err != nil {
		return yield(&batch{file: f, records: []record{{line: 1, err: err}}})
	}
	defer log.Close()
	records := newSplitter(log)
	for more := true; more; {
		b := &batch{file: f}
		more = b.fill(records)
		if !yield(b) {
			return false
		}
	}
	return true
}

// fill stops early when the log has nothing ready, so that a growing log is reported as it grows.
func (b *batch) fill(log *splitter) (more bool) {
	for {
		text, line, err := log.next()
		if err == io.EOF {
			return false
		} else if err != nil {
			b.records = append(b.records, record{line: line, err: err})
			return false
		}
		b.records = append(b.records, record{text: append([]byte(nil), text...), line: line})
		b.size += len(text)
		if b.size >= batchBytes || log.in.Buffered() <= len("\r\n") {
			return true
		}
	}
}

func (o Options) decodeBatch(b *batch) *batch {
	for _, r := range b.records {
		d := decoder{Options: o, file: b.file, line: r.line}
		b.pieces = append(b.pieces, d.decode(r)...)
	}
	b.records = nil
	return b
}
