package messaging_test

import (
	"net/http"
	"strings"
	"testing"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed/assert"
)

const someLock = "03020100-0504-0706-0809-0a0b0c0d0e0f"

type operation struct{ right, method, path, body string }

// operations lists every request about the entities beneath /a, those that destroy them last.
func operations() []operation {
	const rule = `{"name": "r"}`
	all := []operation{{"send", "POST", "/a/q/messages", "x"}, {"send", "POST", "/a/t/messages", "x"}, {"send", "POST", "/a/b/messages?timeout=0", "x"},
		{"send", "DELETE", "/a/q/messages/scheduled/9", ""}, {"send", "POST", "/a/absent/messages", "x"},
		{"manage", "POST", "/a/q/messages/resubmit", ""}}
	for _, entity := range []string{"/a/q", "/a/q/$DeadLetterQueue", "/a/t/subscriptions/s", "/a/b"} {
		for _, request := range []string{
			"GET /messages", "POST /messages/head?timeout=0", "DELETE /messages/head?timeout=0", "POST /messages/1", "DELETE /messages/1",
			"POST /messages/1/@", "PUT /messages/1/@", "DELETE /messages/1/@", "POST /messages/1/@/defer", "POST /messages/1/@/dead-letter",
			"POST /messages/settle", "POST /messages/purge", "GET /sessions", "POST /sessions?timeout=0", "POST /sessions/@", "DELETE /sessions/@",
			"GET /sessions/@/state", "PUT /sessions/@/state", "POST /sessions/@/messages/head?timeout=0",
		} {
			method, path, _ := strings.Cut(strings.ReplaceAll(request, "@", someLock), " ")
			all = append(all, operation{"listen", method, entity + path, ""})
		}
	}
	for _, o := range [][3]string{
		{"GET", "/a/q?api-version=1"}, {"GET", "/a/t/Subscriptions"}, {"GET", "/a/t/Subscriptions/s"}, {"GET", "/a/t/Subscriptions/s/Rules"},
		{"GET", "/a/t/Subscriptions/s/Rules/$Default"}, {"PUT", "/a/new", entry("QueueDescription", "")}, {"PUT", "/a/b", entry("MessageBufferPolicy", "")},
		{"PUT", "/a/t/Subscriptions/new", entry("SubscriptionDescription", "")}, {"PUT", "/a/t/Subscriptions/s/Rules/new", entry("RuleDescription", "")},
		{"GET", "/$api/entities/a/q"}, {"GET", "/$api/entities?kind=queue&under=a"}, {"GET", "/$api/export?under=a"},
		{"PATCH", "/$api/entities/a/q", `{"lock": "9s"}`}, {"POST", "/$api/entities", `{"kind": "queue", "path": "a/newer"}`},
		{"POST", "/$api/apply", `{"entities": [{"kind": "queue", "path": "a/newest"}]}`},
		{"POST", "/$api/apply?dryRun=true", `{"entities": [{"kind": "queue", "path": "a/q"}]}`},
		{"GET", "/$api/rules/a/t/subscriptions/s"}, {"POST", "/$api/rules/a/t/subscriptions/s", rule}, {"PUT", "/$api/rules/a/t/subscriptions/s", rule},
		{"DELETE", "/$api/rules/a/t/subscriptions/s?name=r"}, {"DELETE", "/a/t/Subscriptions/s/Rules/$Default"},
		{"DELETE", "/a/t/Subscriptions/s"}, {"DELETE", "/$api/entities/a/q"}, {"DELETE", "/a/t"},
	} {
		all = append(all, operation{"manage", o[0], o[1], o[2]})
	}
	return all
}

func TestEveryOperationNeedsItsRight(t *testing.T) {
	u := start(t)
	u.WithInput(`{"entities": [{"kind": "queue", "path": "a/q"}, {"kind": "buffer", "path": "a/b"},
		{"kind": "topic", "path": "a/t"}, {"kind": "subscription", "path": "a/t/subscriptions/s"}]}`).Run("apply", "-")
	u.send("a/q", "secret")
	holders := map[string]user{}
	for _, right := range []string{"send", "listen", "manage"} {
		holders[right] = u.as(u.Key(right, right, "a"))
	}
	nobody, forger, narrowed := u, u, u
	nobody.token, forger.token, narrowed.token = "", strings.Replace(u.token, "sig=", "sig=AAAA", 1), u.Token("ab")
	sibling, tenant := u.as(u.Key("sibling", "manage", "ab")), u.as(u.Namespace("acme"))
	before := u.Run("export")

	refused := func(answer int, code string) bool {
		return (answer == http.StatusUnauthorized || answer == http.StatusForbidden) && (code == "unauthorized" || code == "forbidden")
	}
	for _, o := range operations() {
		strangers := map[string]user{"no key": nobody, "a forged token": forger, "a sibling's key": sibling, "a sibling's token": narrowed}
		for _, right := range []string{"send", "listen"} {
			if right != o.right {
				strangers["only "+right] = holders[right]
			}
		}
		for who, stranger := range strangers {
			answer := stranger.fetch(o.method, o.path, o.body)
			// A GET of a name that the caller may not see is answered as the registry answers for an absent one.
			hidden := o.method == "GET" && !strings.HasPrefix(who, "only") && strings.Contains(answer.Body, "that you may see")
			if !hidden && !refused(answer.Status, answer.Header.Get("Halfway-Error")) {
				t.Errorf("%s %s with %s: %d %.200s", o.method, o.path, who, answer.Status, answer.Body)
			}
		}
		if answer := tenant.fetch(o.method, o.path, o.body, "Halfway-Namespace", "default"); !refused(answer.Status, answer.Header.Get("Halfway-Error")) {
			t.Errorf("%s %s from another namespace: %d %.200s", o.method, o.path, answer.Status, answer.Body)
		}
		if answer := tenant.fetch(o.method, o.path, o.body); strings.Contains(answer.Body, "secret") {
			t.Errorf("%s %s in another namespace: %.200s", o.method, o.path, answer.Body)
		}
	}
	assert.Same(t, "the entities after the refusals", u.Run("export"), before)
	assert.Same(t, "the messages after the refusals", u.Run("peek", "a/q"), "secret\n")
	assert.Same(t, "the queues that a sibling lists", sibling.Run("queue", "list", "--json"), "[]\n")
	holders["send"].fails(3, "listen", "receive", "a/q")
	holders["listen"].fails(3, "send", "send", "a/q", "x")
	holders["listen"].fails(3, "manage", "queue", "create", "a/x")

	for _, o := range operations() {
		if answer := holders[o.right].fetch(o.method, o.path, o.body); refused(answer.Status, answer.Header.Get("Halfway-Error")) || answer.Status >= 500 ||
			o.right == "manage" && answer.Status >= 300 {
			t.Errorf("%s %s with %s: %d %.200s", o.method, o.path, o.right, answer.Status, answer.Body)
		}
	}
}

func TestAKeyForOneSubscription(t *testing.T) {
	u := start(t)
	u.Run("topic", "create", "t")
	u.Run("subscription", "create", "t", "mine")
	u.Run("subscription", "create", "t", "mine2")
	u.send("t", "x")
	reader := u.as(u.Key("reader", "listen", "t/subscriptions/mine"))
	assert.Same(t, "its own message", reader.Run("receive", "t/subscriptions/mine"), "x")
	reader.fails(3, "covers only", "receive", "t/subscriptions/mine2")
	// A lock is good only where it was given.
	reader.expect(404, "DELETE", "/t/subscriptions/mine/messages/1/"+system(t, u.lock("t/subscriptions/mine2")).LockToken, "")
}

func TestForwardingNeedsTheRightToSendToTheTarget(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "payroll")
	team := u.as(u.Key("team", "manage", "team"))
	team.Run("queue", "create", "team/q")
	team.Run("topic", "create", "team/t")
	for _, flag := range []string{"--forward-to", "--forward-dead-letters-to"} {
		team.fails(3, "payroll", "queue", "create", "team/new", flag, "payroll")
		team.fails(3, "payroll", "queue", "update", "team/q", flag, "sb://elsewhere/payroll")
		team.fails(3, "payroll", "subscription", "create", "team/t", "s", flag, "payroll")
	}
	team.expect(403, "POST", schema.ApplyPath, `{"entities": [{"kind": "queue", "path": "team/q", "forwardTo": "payroll"}]}`)
	forwarding := entry("QueueDescription", "<ForwardTo>https://host/payroll</ForwardTo>")
	team.expect(401, "PUT", "/team/new", forwarding, "ServiceBusSupplementaryAuthorization", u.Key("reader", "listen", "payroll").Token("payroll"))
	team.expect(201, "PUT", "/team/new", forwarding, "ServiceBusSupplementaryAuthorization", u.Key("writer", "send", "payroll").Token("payroll"))
	team.Run("queue", "update", "team/new", "--lock", "9s")
	team.send("team/new", "allowed")
	assert.Same(t, "the target", u.drain("payroll"), []string{"allowed"})
}

func TestRevokingAKeyEndsItsLongPoll(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	follower := u.Key("reader", "listen", "q").Start("receive", "q", "--follow")
	u.send("q", "before")
	awaitEmpty(u, "q")
	u.Run("key", "revoke", "reader")
	assert.Same(t, "the follower's status", follower.Wait(), 3)
	u.send("q", "after")
	assert.Same(t, "the queue", u.drain("q"), []string{"after"})
}
