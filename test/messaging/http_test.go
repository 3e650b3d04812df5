package messaging_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestSendLockAndSettle(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "shop/Orders", "--max-deliveries", "2")
	u.send("shop/orders", "first", "Content-Type", "text/plain", "Priority", "High", "Size", "5",
		"BrokerProperties", `{"MessageId": "a/1", "Label": "größe", "TimeToLive": 3600, "Unknown": 1}`)
	u.send("SHOP/orders", "")

	first := u.lock("shop/orders")
	p := system(t, first)
	assert.Same(t, "the first message",
		fmt.Sprint(first.Body, *p.MessageID, *p.Label, p.SequenceNumber, p.DeliveryCount, p.TimeToLive, first.Header["Content-Type"], first.Header["Priority"], first.Header["Size"]),
		fmt.Sprint("first", "a/1", "größe", 1, 1, 3600, []string{"text/plain"}, []string{`"High"`}, []string{"5"}))
	location := first.Header.Get("Location")
	if renewed := system(t, u.expect(200, "POST", location, "")); time.Time(renewed.LockedUntil).Before(time.Now()) {
		t.Errorf("renewed until %v", renewed.LockedUntil)
	}
	u.expect(200, "PUT", location, "")
	u.expect(404, "DELETE", location, "")

	again := u.lock("shop/orders")
	assert.Same(t, "the second delivery's count", system(t, again).DeliveryCount, 2)
	u.expect(200, "PUT", "/shop/orders/messages/a%2F1/"+system(t, again).LockToken, "")
	dead := u.lock("shop/orders/$DeadLetterQueue")
	assert.Same(t, "the dead letter", dead.Body+dead.Header.Get("DeadLetterReason"), `first"MaxDeliveryCountExceeded"`)
	u.expect(200, "DELETE", dead.Header.Get("Location"), "")

	empty := u.expect(200, "DELETE", "/shop/orders/messages/head", "")
	assert.Same(t, "the empty message", fmt.Sprint(empty.Body, system(t, empty).SequenceNumber, empty.Header["Content-Type"]), "2 []")
	u.expect(204, "DELETE", "/shop/orders/messages/head?timeout=0.05", "")
	assert.Same(t, "what is left", u.counts("shop/orders"), schema.Counts{})
}

func TestBadRequestsAreRefusedAndLoseNothing(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	u.Run("topic", "create", "t")
	u.send("q", "kept")
	for _, c := range []struct {
		status                    int
		method, path, body, says  string
		headerName, headerContent string
	}{
		{status: 410, method: "POST", path: "/absent/messages", says: "absent"},
		{status: 410, method: "POST", path: "/q/beneath/messages", says: "q/beneath"},
		{status: 410, method: "POST", path: "/absent/$DeadLetterQueue/messages/head", says: "absent"},
		{status: 410, method: "DELETE", path: "/absent/messages/head", says: "absent"},
		{status: 410, method: "POST", path: "/t/subscriptions/absent/messages/head", says: "absent"},
		{status: 403, method: "POST", path: "/q/messages", body: strings.Repeat("x", 257<<10), says: "large"},
		{status: 400, method: "POST", path: "/q/messages", headerName: "BrokerProperties", headerContent: "{", says: "BrokerProperties"},
		{status: 400, method: "POST", path: "/q/messages", headerName: "BrokerProperties", headerContent: `{"TimeToLive": -1}`, says: "TimeToLive"},
		{status: 400, method: "POST", path: "/q/messages", headerName: "Content-Type", headerContent: schema.BatchType, body: `[{"Body": "a"}, {"Body": 1}]`, says: "batch"},
		{status: 400, method: "POST", path: "/q/$DeadLetterQueue/messages"},
		{status: 400, method: "DELETE", path: "/t/messages/head?timeout=0", says: "subscription"},
		{status: 400, method: "DELETE", path: "/q/messages/head?timeout=soon", says: "timeout"},
		{status: 400, method: "DELETE", path: "/q/messages/head?count=0", says: "count"},
		{status: 404, method: "DELETE", path: "/q/messages/1/00000000-0000-0000-0000-000000000000"},
		{status: 404, method: "DELETE", path: "/q/messages/1"},
		{status: 404, method: "GET", path: "/q/messages/head"},
		{status: 404, method: "DELETE", path: "/q/messages"},
		{status: 404, method: "DELETE", path: "/q/$DeadLetterQueue"},
		{status: 404, method: "DELETE", path: "/q/other"},
		{status: 409, method: "PUT", path: "/q/beneath", body: entry("QueueDescription", ""), says: "beneath"},
		{status: 409, method: "PUT", path: "/q", body: entry("TopicDescription", "")},
		{status: 404, method: "PUT", path: "/absent/Subscriptions/s", body: entry("SubscriptionDescription", "")},
		{status: 400, method: "PUT", path: "/new", body: "<entry", says: "Atom"},
		{status: 400, method: "PUT", path: "/new", body: entry("QueueDescription", "<LockDuration>PT1H</LockDuration>"), says: "lock"},
		{status: 413, method: "PUT", path: "/new", body: strings.Repeat("<a>", 1<<16)},
	} {
		var header []string
		if c.headerName != "" {
			header = []string{c.headerName, c.headerContent}
		}
		if answer := u.fetch(c.method, c.path, c.body, header...); answer.Status != c.status || !strings.Contains(answer.Body, c.says) {
			t.Errorf("%s %s: %d %.200s; want %d and %q", c.method, c.path, answer.Status, answer.Body, c.status, c.says)
		}
	}
	assert.Same(t, "the queue", u.drain("q"), []string{"kept"})
	assert.Same(t, "the names", strings.Contains(u.Run("ls"), "new"), false)
}

func TestBodiesOfUnknownLength(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "shop/messages", "--max-message-size", "1MiB")
	for _, size := range []int{0, 256 << 10, 256<<10 + 1, 1 << 20, 1<<20 + 1} {
		body := strings.Repeat("x", size)
		request := assert.Must(http.NewRequest(http.MethodPost, u.node.URL("/shop/messages/messages"), io.MultiReader(strings.NewReader(body))))(t)
		request.Header.Set("Authorization", u.token)
		response := assert.Must(u.http.Do(request))(t)
		response.Body.Close()
		if stored := u.drain("shop/messages"); size <= 1<<20 && !slices.Equal(stored, []string{body}) || size > 1<<20 && (stored != nil || response.StatusCode != http.StatusForbidden) {
			t.Errorf("%d bytes: status %d, and %d messages stored", size, response.StatusCode, len(stored))
		}
	}
}

func TestBatchesPeekAndDuplicates(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q", "--detect-duplicates")
	u.send("q", `[{"Body": "a", "BrokerProperties": {"MessageId": "1"}, "UserProperties": {"n": 1.0, "id": {"type": "uuid", "value": "03020100-0504-0706-0809-0a0b0c0d0e0f"}}},
		{"BodyBase64": "/wA="}, {"Body": "twin", "BrokerProperties": {"MessageId": "1"}}]`, "Content-Type", schema.BatchType+"; charset=utf-8")
	u.send("q", "triplet", "BrokerProperties", `{"MessageId": "1"}`)
	assert.Contains(t, u.expect(200, "GET", "/q/messages", "").Body, `"n":1.0,"id":{"type":"uuid","value":"03020100-`, `"BodyBase64":"/wA="`)
	assert.Same(t, "peeked from the second", len(decode[[]schema.Message](t, u.expect(200, "GET", "/q/messages?from=2", "").Body)), 1)
	assert.Same(t, "the queue", u.drain("q"), []string{"a", "\xff\x00"})
}

func TestDeferDeadLetterScheduleAndDelay(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	u.send("q", "later")
	u.expect(200, "POST", u.lock("q").Header.Get("Location")+"/defer", "", "UserProperties", `{"step": 2}`)
	u.expect(204, "POST", "/q/messages/head?timeout=0", "")
	deferred := u.expect(201, "POST", "/q/messages/1", "")
	assert.Same(t, "the deferred message", deferred.Body+deferred.Header.Get("step"), "later2")
	u.expect(200, "POST", deferred.Header.Get("Location")+"/dead-letter?reason=Bad&description=very+bad", "")
	assert.Contains(t, u.expect(200, "GET", "/q/$deadletterqueue/messages", "").Body, `"DeadLetterReason":"Bad"`, `"very bad"`)

	at := func(d time.Duration) string {
		return fmt.Sprintf(`{"ScheduledEnqueueTimeUtc": %q}`, time.Now().Add(d).UTC().Format(http.TimeFormat))
	}
	never := system(t, u.send("q", "never", "BrokerProperties", at(time.Hour)))
	assert.Same(t, "scheduled", u.counts("q").Scheduled, 1)
	u.expect(200, "DELETE", fmt.Sprint("/q/messages/scheduled/", never.SequenceNumber), "")
	u.send("q", "soon", "BrokerProperties", at(2*time.Second))
	soon := u.lock("q")
	assert.Same(t, "the scheduled message", soon.Body, "soon")
	u.expect(200, "PUT", soon.Header.Get("Location")+"?delay=3600", "")
	u.expect(204, "POST", "/q/messages/head?timeout=0", "")
}

func TestSessions(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q", "--sessions")
	u.expect(204, "POST", "/q/sessions?timeout=0", "")
	for _, m := range []string{"a/b:1", "c:1", "a/b:2"} {
		u.send("q", m, "BrokerProperties", fmt.Sprintf(`{"SessionId": %q}`, m[:len(m)-2]))
	}
	u.expect(400, "POST", "/q/messages/head?timeout=0", "")
	assert.Same(t, "the sessions", decode[[]string](t, u.expect(200, "GET", "/q/sessions", "").Body), []string{"a/b", "c"})

	session := u.expect(201, "POST", "/q/sessions?id=a%2Fb", "").Header.Get("Location")
	u.expect(409, "POST", "/q/sessions?id=a%2Fb&timeout=0", "")
	assert.Same(t, "the other session", decode[schema.Session](t, u.expect(201, "POST", "/q/sessions", "").Body).ID, "c")
	u.expect(204, "GET", session+"/state", "")
	u.expect(200, "PUT", session+"/state", "\x00state")
	first := u.expect(201, "POST", session+"/messages/head", "")
	u.expect(200, "DELETE", first.Header.Get("Location"), "")
	assert.Same(t, "the session's messages", first.Body+u.expect(201, "POST", session+"/messages/head", "").Body, "a/b:1a/b:2")
	u.expect(200, "POST", session, "")
	u.expect(200, "DELETE", session, "")
	u.expect(410, "POST", session+"/messages/head?timeout=0", "")

	session = u.expect(201, "POST", "/q/sessions?id=a%2Fb", "").Header.Get("Location")
	assert.Same(t, "the state", u.expect(200, "GET", session+"/state", "").Body, "\x00state")
	assert.Same(t, "the unsettled message", u.expect(200, "DELETE", session+"/messages/head", "").Body, "a/b:2")
}

func TestBuffers(t *testing.T) {
	u := start(t)
	policy := func(count int) string {
		return entry("MessageBufferPolicy", fmt.Sprintf("<ExpiresAfter>PT2M</ExpiresAfter><MaxMessageCount>%d</MaxMessageCount>", count))
	}
	u.expect(400, "PUT", "/b", entry("MessageBufferPolicy", "<Authorization>NotRequired</Authorization>"))
	u.expect(201, "PUT", "/b", policy(1))
	u.expect(200, "PUT", "/b", policy(2))
	assert.Contains(t, u.expect(200, "GET", "/b", "").Body, "<MaxMessageCount>2<", "<ExpiresAfter>PT2M<")
	u.send("b", "1")
	u.send("b", "2")
	began := time.Now()
	if u.expect(403, "POST", "/b/messages?timeout=0.3", "3"); time.Since(began) < 300*time.Millisecond {
		t.Errorf("a full buffer refused after %s, before the sender's timeout", time.Since(began))
	}
	waiting := u.Start("send", "b", "3")

	locked := u.expect(201, "POST", "/b/messages/head?lockduration=10", "")
	if left := time.Until(time.Time(system(t, locked).LockedUntil)); left > 10*time.Second {
		t.Errorf("a lock of 10 s has %s left", left)
	}
	u.expect(200, "DELETE", locked.Header.Get("X-MS-LOCK-LOCATION"), "")
	locked = u.lock("b")
	assert.Same(t, "the unlocked message", locked.Body, "1")
	u.expect(200, "DELETE", locked.Header.Get("X-MS-MESSAGE-LOCATION")+"?lockid="+locked.Header.Get("X-MS-LOCK-ID"), "")
	assert.Same(t, "the waiting sender's status", waiting.Wait(), 0)
	assert.Same(t, "the buffer", u.drain("b"), []string{"2", "3"})

	u.send("b", "lost")
	u.node.Restart()
	u.http.CloseIdleConnections()
	u.expect(204, "DELETE", "/b/messages/head?timeout=0", "")
	u.expect(200, "DELETE", "/b", "")
	u.expect(410, "POST", "/b/messages", "")
}

func TestLongPollsWakeAndDoNotHoldUpShutdown(t *testing.T) {
	u := start(t, "--drain-timeout", "10m")
	u.Run("queue", "create", "q")
	follower := u.Start("receive", "q", "--follow")
	u.send("q", "wake")
	awaitEmpty(u, "q")
	began := time.Now()
	if status := u.node.Stop(); status != 0 || time.Since(began) > 30*time.Second {
		t.Errorf("the node took %s to exit with status %d", time.Since(began), status)
	}
	u.node.Restart()
	u.Run("send", "q", "again")
	testbed.Eventually(t, "the follower has resumed", func() bool { return strings.Contains(follower.Output(), "again") })
	assert.Same(t, "the follower's status", follower.Stop(), 0)
}

func TestRegistryAndMetrics(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "shop/orders")
	u.Run("topic", "create", "shop/news")
	u.Run("subscription", "create", "shop/news", "all")
	u.send("shop/orders", "a")
	u.send("shop/orders", "b")
	u.send("shop/news", "c")
	u.lock("shop/orders")
	assert.Contains(t, u.expect(200, "GET", "/shop", "", "Accept", "application/json").Body, `"kind":"queue"`, `"messages":2`, `"subscriptions":1`)
	u.expect(404, "GET", "/shop?api-version=2024-05", "")
	u.node.Restart()
	assert.Contains(t, u.node.Metrics(),
		`halfway_entity_messages{kind="queue",namespace="default",path="shop/orders",state="active"} 2`,
		`halfway_entity_messages{kind="subscription",namespace="default",path="shop/news/subscriptions/all",state="active"} 1`)
	u.Run("queue", "delete", "shop/orders", "--yes")
	u.Run("topic", "create", "shop/orders/now/a/branch")
}

func TestDeletedNamespaceLeavesNothingToItsSuccessor(t *testing.T) {
	u := start(t)
	first := u.as(u.Namespace("acme"))
	first.Run("queue", "create", "q")
	first.send("q", "secret")
	u.Run("namespace", "delete", "acme", "--yes")
	second := u.as(u.Namespace("acme"))
	assert.Same(t, "the successor's queues", second.Run("queue", "list", "--json"), "[]\n")
	second.Run("queue", "create", "q")
	second.send("q", "new")
	u.node.Restart()
	u.http.CloseIdleConnections()
	assert.Same(t, "the successor's messages", second.drain("q"), []string{"new"})
}
