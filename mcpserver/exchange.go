package mcpserver

import (
	"context"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// The SDK tells a handler neither its request's id nor whether its answer was written. So each
// transport makes an exchange for a request, reports its writes there, and passes it to the handler
// in the only place that the SDK carries through: the extras of the request's token.

const (
	exchangeKey  = "exchange"
	cancelMethod = "notifications/cancelled"

	// deliveryTime is how long an answer has to be written, before it counts as undelivered.
	deliveryTime = 10 * time.Second
	// lateCancelTime is how long after an answer a cancel is taken to have crossed it.
	lateCancelTime = 10 * time.Second
)

// An exchange is one request from a client, or one batch over HTTP, and its answer.
type exchange struct {
	conn          *connection
	id            string // of the request; empty for a batch
	caller        Caller
	runName       string          // empty if the client named none
	clientWaiting context.Context // ends if the client drops its HTTP request

	mu       sync.Mutex
	running  int  // calls whose handlers have not returned
	answered bool // the last write came after them, and succeeded
	ended    chan struct{}
}

func newExchange(clientWaiting context.Context, conn *connection, id string, caller Caller, runName string) *exchange {
	return &exchange{conn: conn, id: id, caller: caller, runName: runName, clientWaiting: clientWaiting, ended: make(chan struct{})}
}

func (x *exchange) callStarted() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.running++
	x.answered = false
}

func (x *exchange) callReturned() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.running--
}

// wrote reports a write to the client. One made while a call runs is a request for approval.
func (x *exchange) wrote(succeeded bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.answered = succeeded && x.running == 0
}

// end says that nothing more will be written.
func (x *exchange) end() { close(x.ended) }

// awaitDelivery reports whether the answer was written to a client that was still there.
func (x *exchange) awaitDelivery() bool {
	select {
	case <-x.ended:
	case <-time.After(deliveryTime):
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.answered
}

// A connection is what the requests of one client have in common.
type connection struct {
	calls *callGroup

	mu       sync.Mutex
	caller   Caller            // as of its latest request
	onCancel map[string]func() // by the id of a request that has just been answered
}

func newConnection() *connection {
	return &connection{calls: newCallGroup(), onCancel: map[string]func(){}}
}

func (c *connection) setCaller(caller Caller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caller = caller
}

func (c *connection) latestCaller() Caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.caller
}

// onLateCancel has fn called if the client cancels a request that is about to be answered. A client
// ignores an answer that crosses its cancel, and the SDK ignores a cancel that crosses its answer.
func (c *connection) onLateCancel(id string, fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onCancel[id] = fn
	time.AfterFunc(lateCancelTime, func() { c.takeOnCancel(id) })
}

// cancelled takes the params of a cancel. The transport calls it before it accepts a later request.
func (c *connection) cancelled(params gjson.Result) {
	fn := c.takeOnCancel(params.Get("requestId").String())
	if fn != nil {
		fn()
	}
}

func (c *connection) takeOnCancel(id string) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn := c.onCancel[id]
	delete(c.onCancel, id)
	return fn
}
