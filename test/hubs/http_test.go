package hubs_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
)

const get, post = http.MethodGet, http.MethodPost

// read returns the bodies that a query finds in partition 2, and where to go on.
func (r rig) read(query string) string {
	r.Helper()
	answer := r.expect(http.StatusOK, get, "/partitions/2/messages?"+query, "")
	var words []string
	for _, event := range decode[[]schema.Event](r, answer.Body) {
		words = append(words, string(event.Bytes()))
	}
	return strings.Join(words, " ") + " > " + answer.Header.Get(schema.NextHeader)
}

func TestSendAndReadOverHTTP(t *testing.T) {
	r := start(t)
	placeOf := func(answer testbed.Answer) schema.Place {
		return decode[schema.Place](r, answer.Header.Get("BrokerProperties"))
	}
	first := placeOf(r.expect(http.StatusCreated, post, "/messages", "a", "BrokerProperties", `{"PartitionKey": "twelve bytes"}`, "Colour", `"red"`))
	same(r, "the place", first, schema.Place{Partition: "2", Offset: "0", EnqueuedAt: first.EnqueuedAt})
	testbed.Eventually(t, "a millisecond has passed", func() bool { return time.Since(first.EnqueuedAt) > time.Millisecond })
	second := placeOf(r.expect(http.StatusCreated, post, "/Partitions/2/messages", `[{"Body": "b"}, {"BodyBase64": "/w=="}]`, "Content-Type", schema.BatchType))

	for query, want := range map[string]string{
		"": "a b \xff > 3", "from=start&count=2": "a b > 2", "from=2": "\xff > 3", "offset=" + second.Offset: "b \xff > 3",
		"from=" + second.EnqueuedAt.Format(time.RFC3339Nano): "b \xff > 3",
	} {
		same(r, query, r.read(query), want)
	}
	r.mentions(r.expect(http.StatusOK, get, "/partitions/2/messages?count=1", "").Body,
		`"SequenceNumber":0`, `"Offset":"0"`, `"PartitionId":"2"`, `"PartitionKey":"twelve bytes"`, `"UserProperties":{"Colour":"red"}`)
	same(r, "the end", r.expect(http.StatusNoContent, get, "/partitions/2/messages?from=end&timeout=0", "").Header.Get(schema.NextHeader), "3")
	same(r, "over AMQP", r.receive(r.reader(defaultGroup, "2", fromStart()), "a", "b", "\xff")[0].Properties["Colour"], "red")

	polled := make(chan string)
	go func() {
		defer close(polled)
		polled <- r.read("from=3")
	}()
	testbed.Eventually(t, "the poll waits", func() bool { return r.state().Counts.Receivers == 2 })
	r.check(r.send(r.producer(), to("2"), "c"))
	same(r, "a long poll", <-polled, "c > 4")
}

func TestRefusalsOverHTTP(t *testing.T) {
	r := start(t, "--max-message-size", "1KiB")
	const checkpoints = "/consumergroups/g/checkpoints"
	for _, c := range []struct{ method, beneath, body, says string }{
		{get, "/partitions/4/messages", "", "choose from 0 to 3"},
		{post, "/partitions/x/messages", "a", "choose from 0 to 3"},
		{get, "/partitions/0/messages?from=yesterday", "", "give start, end"},
		{get, "/partitions/0/messages?from=1", "", "beyond the end"},
		{get, "/partitions/0/messages?from=0&offset=0", "", "give one"},
		{get, "/partitions/0/messages?count=5001", "", "from 1 to 5000"},
		{post, "/messages/head", "", "halfway hub tail"},
		{post, "/messages/purge", "", "halfway hub tail"},
		{post, checkpoints, `{}`, "JSON array"},
		{post, checkpoints, `[{"sequenceNumber": -1}]`, "every item needs"},
		{post, checkpoints, `[{"partition": 0}]`, "a checkpoint needs"},
		{post, checkpoints, `[{"partition": 0, "sequenceNumber": 0}]`, "beyond the end"},
		{post, "/consumergroups/g/ownership", `[{"partition": 9, "owner": "me"}]`, "choose from 0 to 3"},
	} {
		r.mentions(r.expect(http.StatusBadRequest, c.method, c.beneath, c.body).Body, c.says)
	}
	r.expect(http.StatusForbidden, post, "/messages", `[{"Body": "fits"}, {"Body": "`+strings.Repeat("x", 2000)+`"}]`, "Content-Type", schema.BatchType)
	same(r, "events and groups", []int{int(r.state().Counts.Active), len(r.state().Hub.Groups)}, []int{0, 0})

	sender, listener := r.as(r.cli.Key("sender", "send", hub)), r.as(r.cli.Key("listener", "listen", hub))
	sender.expect(http.StatusUnauthorized, get, "/partitions/0/messages", "")
	sender.expect(http.StatusUnauthorized, get, checkpoints, "")
	sender.expect(http.StatusUnauthorized, post, checkpoints, `[{"partition": 0, "offset": -1}]`)
	listener.expect(http.StatusUnauthorized, post, "/partitions/0/messages", "a")
	listener.expect(http.StatusNoContent, post, checkpoints, "\uFEFF"+`[{"partition": 0, "offset": -1}]`+"\r\n")
	listener.expect(http.StatusUnauthorized, http.MethodDelete, "/consumergroups/g", "")
}

func TestLagIsInTheRegistryAndTheMetrics(t *testing.T) {
	r := start(t, "--partitions", "2")
	r.check(r.send(r.producer(), to("1"), "a", "b", "c"))
	r.expect(http.StatusNoContent, post, "/consumergroups/$Default/checkpoints", `[{"partition": 1, "sequenceNumber": 0}]`)
	const labels = `namespace="default",partition="1",path="` + hub + `"}`
	r.mentions(r.node.Metrics(), `halfway_hub_lag_events{group="$Default",`+labels+" 2\n", "halfway_hub_events{"+labels+" 3\n")
	r.mentions(r.cli.Run("ls", "plant", "--json"), `"partitions":2`, `"events":3`, `"lag/$Default":2`)
	feed := testbed.Fetch(t, r.node.HTTP(), get, r.node.URL("/plant"), "", "Authorization", r.cli.Token("/"))
	r.mentions(feed.Body, "partitions: 2", "lag/$Default: 2")
	r.mentions(strings.Join(strings.Fields(r.cli.Run("hub", "show", hub)), " "), "events 3", "--partitions 2", "$Default 0 2 [0 2]")
}
