package mcpserver

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Few HTTP clients end their sessions, and the SDK keeps each for a day. So the idle ones, which
// have no request or stream open, are limited in number. Past the limit, the one that has been idle
// longest in the largest group is closed; its client gets 404 and starts another. A group is the
// sessions of one owner that have called a tool, or those that have not. One owner's flood of
// sessions therefore closes neither another owner's, nor its own that have a history to lose.

const (
	maxIdleSessions = 1000
	sessionKey      = "session"
)

// httpSessions are those of one handler.
type httpSessions struct {
	mu    sync.Mutex
	byID  map[string]*httpSession
	clock int64 // counts the requests that have ended
}

// An httpSession is guarded by httpSessions.mu, apart from conn.
type httpSession struct {
	conn     *connection
	sdk      *mcp.ServerSession // nil until it is registered
	group    sessionGroup
	requests int // in progress
	lastUsed int64
}

type sessionGroup struct {
	owner      string
	calledTool bool
}

// enter returns the session of a request, or a new one if the owner has none with that id.
func (ss *httpSessions) enter(id, owner string) *httpSession {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	session := ss.byID[id]
	if session == nil || session.group.owner != owner {
		session = &httpSession{conn: newConnection(), group: sessionGroup{owner: owner}}
	}
	session.requests++
	return session
}

// register is middleware that lists a new session once the SDK has given it an id.
func (ss *httpSessions) register(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		session := request.GetExtra().TokenInfo.Extra[sessionKey].(*httpSession)
		ss.mu.Lock()
		if method == "tools/call" {
			session.group.calledTool = true
		}
		if session.sdk == nil {
			session.sdk = request.GetSession().(*mcp.ServerSession)
			ss.byID[session.sdk.ID()] = session
			go ss.removeWhenEnded(session.sdk)
		}
		ss.mu.Unlock()
		return next(ctx, method, request)
	}
}

func (ss *httpSessions) removeWhenEnded(sdk *mcp.ServerSession) {
	sdk.Wait()
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.byID, sdk.ID())
}

// leave ends a request, which may make one session too many idle.
func (ss *httpSessions) leave(session *httpSession) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.clock++
	session.requests--
	session.lastUsed = ss.clock
	for surplus := ss.surplus(); surplus != nil; surplus = ss.surplus() {
		delete(ss.byID, surplus.sdk.ID())
		go surplus.sdk.Close()
	}
}

// surplus returns the session to close, or nil if few enough are idle.
func (ss *httpSessions) surplus() *httpSession {
	if len(ss.byID) <= maxIdleSessions {
		return nil
	}
	idle, sizes := make([]*httpSession, 0, len(ss.byID)), map[sessionGroup]int{}
	for _, session := range ss.byID {
		if session.requests == 0 {
			idle = append(idle, session)
			sizes[session.group]++
		}
	}
	if len(idle) <= maxIdleSessions {
		return nil
	}
	chosen, chosenSize := idle[0], 0
	for _, session := range idle {
		size := sizes[session.group]
		if size > chosenSize || size == chosenSize && session.lastUsed < chosen.lastUsed {
			chosen, chosenSize = session, size
		}
	}
	return chosen
}
