package limits_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// memoryCap is far above an idle node, and far below what a flood offers it.
	memoryCap = 200 * mib
	floodSize = 1 << 30
)

// user makes requests with one key.
type user struct {
	testbed.Client
	node  *testbed.Node
	web   *http.Client
	token string
}

func as(node *testbed.Node, c testbed.Client) user { return user{c, node, node.HTTP(), c.Token("/")} }

func (u user) fetch(line, body string, header ...string) testbed.Answer {
	method, path, _ := strings.Cut(line, " ")
	return testbed.Fetch(u.T, u.web, method, u.node.URL(path), body, append(header, "Authorization", u.token)...)
}

func xs(count int) string { return strings.Repeat("x", count) }

func list(item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

// padded puts spaces before a document until it has that size.
func padded(document string, size int) string {
	return strings.Repeat(" ", size-len(document)) + document
}

func queueEntry(content string) string {
	return `<entry><content><QueueDescription>` + content + `</QueueDescription></content></entry>`
}

const batchType = "application/vnd.microsoft.servicebus.json"

func populated(t *testing.T) user {
	t.Parallel()
	node := testbed.StartNode(t)
	u := as(node, node.Operator)
	u.WithInput(`{"entities": [{"kind": "queue", "path": "q"}, {"kind": "topic", "path": "t"}, {"kind": "hub", "path": "h"}]}`).Run("apply", "-")
	u.Serve("listen", "oneway", "--no-direct")
	return u
}

func TestEachLimitTakesItsFigureAndNoMore(t *testing.T) {
	u := populated(t)
	type try = func(n int) testbed.Answer
	create := func(definition string, values ...any) testbed.Answer {
		return u.fetch("POST /$api/entities", fmt.Sprintf(definition, values...))
	}
	filter := func(sql string) testbed.Answer {
		return u.fetch("POST /$api/rule-trial", `{"message": {}, "rule": {"name": "r", "filter": "`+sql+`"}}`)
	}
	body := func(line string) try { return func(n int) testbed.Answer { return u.fetch(line, xs(n)) } }
	property := func(line, name string) try {
		return func(n int) testbed.Answer { return u.fetch(line, "", "BrokerProperties", `{"`+name+`": "`+xs(n)+`"}`) }
	}
	batch := func(line string, text func(int) string) try {
		return func(n int) testbed.Answer { return u.fetch(line, text(n), "Content-Type", batchType) }
	}
	ofCount := func(n int) string { return "[" + list(`{"Body": ""}`, n) + "]" }
	ofSize := func(n int) string { return padded(ofCount(1), n) }
	for _, limit := range []struct {
		what   string
		figure int
		try    try
	}{
		{"a path's length", 260, func(n int) testbed.Answer { return create(`{"kind": "queue", "path": %q}`, xs(n)) }},
		{"a path's depth", 32, func(n int) testbed.Answer { return create(`{"kind": "queue", "path": %q}`, strings.Repeat("d/", n)) }},
		{"a subscription's name", 50, func(n int) testbed.Answer {
			return create(`{"kind": "subscription", "path": "t/subscriptions/%s"}`, xs(n))
		}},
		{"metadata", 4 * kib, func(n int) testbed.Answer {
			return create(`{"kind": "queue", "path": "m%d", "metadata": %q}`, n, xs(n))
		}},
		{"partitions", 32, func(n int) testbed.Answer { return create(`{"kind": "hub", "path": "h%d", "partitions": %[1]d}`, n) }},
		{"a buffer's capacity", 10_000, func(n int) testbed.Answer { return create(`{"kind": "buffer", "path": "b%d", "capacity": %[1]d}`, n) }},
		{"a key's name", 128, func(n int) testbed.Answer {
			return u.fetch("POST /$api/keys", `{"rights": "send", "name": "`+xs(n)+`"}`)
		}},
		{"a registry page", 1000, func(n int) testbed.Answer { return u.fetch(fmt.Sprint("GET /?limit=", n), "") }},
		{"a token", 8 * kib, func(n int) testbed.Answer {
			return u.fetch("GET /$api/whoami", "", "ServiceBusAuthorization", u.token+"&"+xs(n-len(u.token)-1))
		}},
		{"a JSON request", mib, func(n int) testbed.Answer { return u.fetch("PATCH /$api/entities/q", padded("{}", n)) }},
		{"a file for apply", 16 * mib, func(n int) testbed.Answer { return u.fetch("POST /$api/apply", padded(`{"entities": []}`, n)) }},
		{"an Atom entry", 128 * kib, func(n int) testbed.Answer { return u.fetch(fmt.Sprint("PUT /a", n), padded(queueEntry(""), n)) }},
		{"access rules", 12, func(n int) testbed.Answer {
			rules := list(`<AuthorizationRule><Rights><AccessRights>Send</AccessRights></Rights><KeyName>r#</KeyName></AuthorizationRule>`, n)
			return u.fetch(fmt.Sprint("PUT /r", n), queueEntry("<AuthorizationRules>"+rules+"</AuthorizationRules>"))
		}},
		{"a filter's length", 1024, func(n int) testbed.Answer { return filter("a='" + xs(n-len("a=''")) + "'") }},
		{"a filter's depth", 64, func(n int) testbed.Answer { return filter(strings.Repeat("(", n) + "1=1" + strings.Repeat(")", n)) }},
		{"a message", 256 * kib, body("POST /q/messages")},
		{"a message id", 128, property("POST /q/messages", "MessageId")},
		{"a batch's count", 5000, batch("POST /q/messages", ofCount)},
		{"a batch's size", 4 * mib, batch("POST /q/messages", ofSize)},
		{"a peek", 250, func(n int) testbed.Answer { return u.fetch(fmt.Sprint("GET /q/messages?count=", n), "") }},
		{"a receive", 1000, func(n int) testbed.Answer { return u.fetch(fmt.Sprint("DELETE /q/messages/head?count=", n), "") }},
		{"an event", mib, body("POST /h/messages")},
		{"a partition key", 128, property("POST /h/messages", "PartitionKey")},
		{"a batch of events", 5000, batch("POST /h/messages", ofCount)},
		{"a consumer group's name", 50, func(n int) testbed.Answer { return u.fetch("GET /h/consumergroups/"+xs(n)+"/checkpoints", "") }},
		{"a list of checkpoints", 64 * kib, func(n int) testbed.Answer { return u.fetch("POST /h/consumergroups/g/checkpoints", padded("[]", n)) }},
		{"a one-way message", mib, body("POST /oneway/messages")},
		{"a one-way batch", 5000, batch("POST /oneway/messages", ofCount)},
	} {
		if at := limit.try(limit.figure); at.Status >= http.StatusMultipleChoices {
			t.Errorf("%s at %d: %d %.300s", limit.what, limit.figure, at.Status, at.Body)
		}
		if past := limit.try(limit.figure + 1); past.Status/100 != 4 || past.Header.Get("Halfway-Error") == "" {
			t.Errorf("%s past %d: %d %.300s", limit.what, limit.figure, past.Status, past.Body)
		}
	}
}

func TestAHeaderIsBounded(t *testing.T) {
	u := populated(t)
	// net/http allows a few KiB more than it is told to.
	for size, want := range map[int]int{127 * kib: http.StatusOK, 140 * kib: http.StatusRequestHeaderFieldsTooLarge} {
		if answer := u.fetch("GET /$api/whoami", "", "Padding", xs(size)); answer.Status != want {
			t.Errorf("a header of %d bytes: %d", size, answer.Status)
		}
	}
}

// Go's client does not send a header that is larger than the node has announced.
func TestAHeaderIsBoundedInHTTP2(t *testing.T) {
	node := testbed.StartNode(t)
	transport := &http.Transport{TLSClientConfig: node.TLS(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	send := func(size int) (*http.Response, error) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, node.URL("/$api/whoami"), nil)
		request.Header = http.Header{"Authorization": {node.Operator.Token("/")}, "Padding": {xs(size)}}
		response, err := transport.RoundTrip(request)
		if err == nil {
			err = response.Body.Close()
		}
		return response, err
	}
	if response, err := send(127 * kib); err != nil || response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
		t.Errorf("under the limit: %v, %v", response, err)
	}
	if _, err := send(129 * kib); err == nil || !strings.Contains(err.Error(), "advertised limit") {
		t.Errorf("past the limit: %v", err)
	}
}

type endless byte

func (e endless) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = byte(e)
	}
	return len(into), nil
}

func TestAFloodIsRefusedUnread(t *testing.T) {
	u := populated(t)
	for _, line := range []string{
		"POST /q/messages", "POST /h/messages", "POST /oneway/messages", "POST /q/messages/settle", "POST /h/consumergroups/g/ownership", "PUT /new",
		"POST /$api/keys", "POST /$api/entities", "POST /$api/apply", "POST /$api/rule-trial", "POST /$api/console/session", "POST /absent/messages",
	} {
		for _, filler := range []endless{' ', '[', '<'} {
			method, path, _ := strings.Cut(line, " ")
			flood := io.LimitReader(filler, floodSize)
			request, err := http.NewRequestWithContext(t.Context(), method, u.node.URL(path), flood)
			if err != nil {
				t.Fatal(err)
			}
			request.Header.Set("Authorization", u.token)
			// The node may also close the connection before its answer is read.
			if answer, err := u.web.Do(request); err == nil {
				if answer.Body.Close(); answer.StatusCode/100 != 4 {
					t.Errorf("%s of %q: %s", line, filler, answer.Status)
				}
			}
		}
	}
	if answer := u.fetch("POST /q/messages", "still serving"); answer.Status != http.StatusCreated {
		t.Errorf("afterwards: %+v", answer)
	}
	if peak := u.node.Memory("VmHWM"); peak > memoryCap {
		t.Errorf("the node grew to %d MiB", peak/mib)
	}
}
