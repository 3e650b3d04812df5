// Package messaging_test runs the built binary's queues, topics and buffers as
// their users do: over HTTP, from the command line and with Azure's clients.
package messaging_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
)

// user holds a key, and makes requests and runs commands with it.
type user struct {
	testbed.Client
	t     *testing.T
	node  *testbed.Node
	http  *http.Client
	token string
}

// start makes the test parallel, and returns the operator of a new node.
func start(t *testing.T, flags ...string) user {
	t.Helper()
	t.Parallel()
	return operatorOf(t, testbed.StartNode(t, flags...))
}

func operatorOf(t *testing.T, node *testbed.Node) user {
	t.Helper()
	return user{t: t, node: node, http: node.HTTP()}.as(node.Operator)
}

func (u user) as(client testbed.Client) user {
	u.t.Helper()
	u.Client, u.token = client, client.Token("/")
	return u
}

// fetch makes a request of a path or a URL.
func (u user) fetch(method, address, body string, header ...string) testbed.Answer {
	u.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = u.node.URL(address)
	}
	if u.token != "" {
		header = append(header, "Authorization", u.token)
	}
	return testbed.Fetch(u.t, u.http, method, address, body, header...)
}

// expect is fetch, and ends the test on any other status.
func (u user) expect(status int, method, address, body string, header ...string) testbed.Answer {
	u.t.Helper()
	answer := u.fetch(method, address, body, header...)
	if answer.Status != status {
		u.t.Fatalf("%s %s: %d %.300s; want %d", method, address, answer.Status, answer.Body, status)
	}
	return answer
}

func (u user) send(path, body string, header ...string) testbed.Answer {
	u.t.Helper()
	return u.expect(http.StatusCreated, http.MethodPost, "/"+path+"/messages", body, header...)
}

func (u user) lock(path string) testbed.Answer {
	u.t.Helper()
	return u.expect(http.StatusCreated, http.MethodPost, "/"+path+"/messages/head?timeout=50", "")
}

// drain receives and deletes all that is ready, and returns the bodies.
func (u user) drain(path string) (bodies []string) {
	u.t.Helper()
	for {
		answer := u.fetch(http.MethodDelete, "/"+path+"/messages/head?timeout=0&count=250", "")
		if answer.Status == http.StatusNoContent {
			return bodies
		}
		for _, m := range decode[[]schema.Message](u.t, answer.Body) {
			bodies = append(bodies, string(m.Bytes()))
		}
	}
}

func (u user) counts(path string) schema.Counts {
	u.t.Helper()
	return decode[schema.Entity](u.t, u.expect(http.StatusOK, http.MethodGet, schema.EntitiesPath+"/"+path, "").Body).Counts
}

// fails runs a command that must exit with status and say something.
func (u user) fails(status int, says string, args ...string) {
	u.t.Helper()
	if result := u.Try(args...); result.Status != status || !strings.Contains(result.Stderr, says) {
		u.t.Errorf("halfway %s: status %d, %q; want %d, %q", strings.Join(args, " "), result.Status, result.Stderr, status, says)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return value
}

func system(t *testing.T, answer testbed.Answer) schema.BrokerProperties {
	t.Helper()
	return decode[schema.BrokerProperties](t, answer.Header.Get("BrokerProperties"))
}

func entry(description, settings string) string {
	return `<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml"><` + description +
		` xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">` + settings + `</` + description + `></content></entry>`
}

func awaitEmpty(u user, path string) {
	u.t.Helper()
	testbed.Eventually(u.t, path+" is empty", func() bool { return u.counts(path).Active == 0 })
}
