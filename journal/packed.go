package journal

import (
	"time"

	"github.com/toolgate/toolgate/llm"
)

// A packed is a Record as a [Memory] keeps it. Most records set one field of many, and keeping
// only that one takes about a quarter of the room.
type packed struct {
	seq  int64
	time time.Time
	body any // the one field that is set, or else the whole *Record
}

func pack(r *Record) packed {
	p := packed{seq: r.Seq, time: r.Time}
	switch kind := r.Kind; {
	case r.Thread != "":
		p.body = new(*r)
	case kind == KindStart:
		p.body = r.Start
	case kind == KindSetup:
		p.body = r.Text
	case kind == KindMessage:
		p.body = r.Content
	case kind == KindAttempt:
		p.body = r.Attempt
	case kind == KindReply:
		p.body = r.Reply
	case kind == KindCall:
		p.body = r.Call
	case kind == KindResult:
		p.body = r.Result
	case kind == KindStop:
		p.body = r.Stop
	default:
		p.body = new(*r)
	}
	return p
}

func unpack(all []packed) []Record {
	if len(all) == 0 {
		return nil
	}
	records := make([]Record, len(all))
	for i, p := range all {
		r := &records[i]
		r.Seq, r.Time = p.seq, p.time
		switch body := p.body.(type) {
		case *Start:
			r.Kind, r.Start = KindStart, body
		case string:
			r.Kind, r.Text = KindSetup, body
		case llm.Content:
			r.Kind, r.Content = KindMessage, body
		case *Attempt:
			r.Kind, r.Attempt = KindAttempt, body
		case *llm.Reply:
			r.Kind, r.Reply = KindReply, body
		case *Call:
			r.Kind, r.Call = KindCall, body
		case *Result:
			r.Kind, r.Result = KindResult, body
		case *Stop:
			r.Kind, r.Stop = KindStop, body
		case *Record:
			*r = *body
		}
	}
	return records
}
