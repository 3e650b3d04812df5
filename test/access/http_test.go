package access_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/wire"
)

const someLock = "03020100-0504-0706-0809-0a0b0c0d0e0f"

// request makes one that is written "METHOD /PATH", or "METHOD admin/PATH" for the admin port.
func (w world) request(c caller, line, body string, header ...string) outcome {
	method, path, _ := strings.Cut(c.fill(line), " ")
	url := w.node.URL(path)
	if path, ok := strings.CutPrefix(path, "admin"); ok {
		url = "http://" + w.node.Admin + path
	}
	answer := testbed.Fetch(w, w.web, method, url, c.fill(body), append(c.header(), header...)...)
	return outcomeOf(answer.Status, answer.Header, answer.Body)
}

func outcomeOf(status int, header http.Header, body string) outcome {
	code := fault.Code(header.Get(wire.ErrorHeader))
	if status >= http.StatusMultipleChoices {
		code = cmp.Or(code, fault.Code(http.StatusText(status)))
	}
	return outcome{code, fmt.Sprint(status, slices.Sorted(maps.Keys(header)), header["Content-Type"], body)}
}

// requests makes an operation of each line, in which a body may follow a bar.
func requests(model operation, lines ...string) (all []operation) {
	for _, line := range lines {
		line, body, _ := strings.Cut(line, " | ")
		model.name, model.try = line, func(w world, c caller) outcome { return w.request(c, line, body) }
		all = append(all, model)
	}
	return all
}

func entry(description, content string) string {
	return `<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml"><` + description + `>` + content + `</` + description + `></content></entry>`
}

func httpOperations() []operation {
	return slices.Concat(registryOperations(), messageOperations(), hubOperations(), atomOperations(),
		apiOperations("", "one"), apiOperations("admin", "two"), adminPortOperations())
}

func registryOperations() []operation {
	return requests(operation{hides: true}, "GET /@/queue", "GET /@/tcp", "HEAD /@/oneway", "GET /$api/names/@/hub", "GET /$api/names/@/web")
}

func messageOperations() []operation {
	all := slices.Concat(
		requests(operation{rights: keys.Send},
			"POST /@/queue/messages | x", "POST /@/topic/messages | x", "POST /@/buffer/messages?timeout=0 | x", "DELETE /@/queue/messages/scheduled/9"),
		requests(operation{rights: keys.Listen | keys.Send}, "POST /@/queue/messages/resubmit"))
	add := func(entity string, lines ...string) {
		for _, line := range lines {
			line = strings.ReplaceAll(strings.Replace(line, " ", " /@/"+entity, 1), "LOCK", someLock)
			// Where nothing is seen, a GET is one of the registry.
			all = append(all, requests(operation{rights: keys.Listen, hides: strings.HasPrefix(line, "GET")}, line)...)
		}
	}
	for _, entity := range []string{"queue/$DeadLetterQueue", "queue/$Transfer/$DeadLetterQueue", "topic/subscriptions/s", "buffer"} {
		add(entity, "GET /messages", "POST /messages/head?timeout=0", "DELETE /messages/head?timeout=0")
	}
	add("queue", "GET /messages", "POST /messages/head?timeout=0", "DELETE /messages/head?timeout=0", "POST /messages/1", "DELETE /messages/1",
		"POST /messages/1/LOCK", "PUT /messages/1/LOCK", "DELETE /messages/1/LOCK", "POST /messages/1/LOCK/defer", "POST /messages/1/LOCK/release",
		"POST /messages/1/LOCK/dead-letter", `POST /messages/settle | {"action": "complete", "lockTokens": ["LOCK"]}`, "POST /messages/purge")
	add("sessions", "GET /sessions", "POST /sessions?timeout=0", "POST /sessions/LOCK", "DELETE /sessions/LOCK", "GET /sessions/LOCK/state",
		"PUT /sessions/LOCK/state | x", "DELETE /sessions/LOCK/state", "POST /sessions/LOCK/messages/head?timeout=0")
	return all
}

func hubOperations() []operation {
	const group = "/@/hub/consumergroups/g"
	return slices.Concat(
		requests(operation{rights: keys.Send}, "POST /@/hub/messages | x", "POST /@/hub/partitions/0/messages | x"),
		requests(operation{rights: keys.Listen, hides: true},
			"GET /@/hub/partitions", "GET /@/hub/partitions/0/messages?timeout=0", "GET "+group+"/checkpoints", "GET "+group+"/ownership"),
		requests(operation{rights: keys.Listen},
			"POST "+group+`/checkpoints | [{"partition": 0, "sequenceNumber": 0}]`, "POST "+group+"/ownership | []"),
		requests(operation{rights: keys.Manage}, "DELETE "+group))
}

func atomOperations() []operation {
	const version, subscription = "?api-version=2021-05", "/@/topic/Subscriptions/atom"
	return slices.Concat(
		requests(operation{rights: keys.Manage},
			"PUT /@/atom | "+entry("QueueDescription", ""), "PUT /@/buffer | "+entry("MessageBufferPolicy", ""),
			"PUT "+subscription+" | "+entry("SubscriptionDescription", ""), "PUT "+subscription+"/Rules/r | "+entry("RuleDescription", ""),
			"GET /@/queue"+version, "GET /@/topic/Subscriptions"+version, "GET "+subscription+version,
			"GET "+subscription+"/Rules"+version, "GET "+subscription+"/Rules/r"+version,
			"DELETE "+subscription+"/Rules/r", "DELETE "+subscription, "DELETE /@/atom"),
		requests(operation{rights: keys.Manage, scope: anyPath}, "GET /$Resources/Queues"+version, "GET /$Resources/Topics"+version),
		requests(operation{scope: anyPath}, "GET /$namespaceinfo"+version))
}

// apiOperations is the JSON API on one port, where it makes and deletes things of that name.
func apiOperations(port, name string) []operation {
	on := func(model operation, lines ...string) []operation {
		for i, line := range lines {
			lines[i] = strings.ReplaceAll(strings.Replace(line, " ", " "+port+"/$api/", 1), "NAME", name)
		}
		return requests(model, lines...)
	}
	const rules = "rules/@/topic/subscriptions/s"
	return slices.Concat(
		on(operation{scope: anyPath}, "GET whoami", "GET ca", "GET stun", `POST rule-trial | {"rule": {"name": "r"}, "message": {}}`),
		on(operation{rights: keys.Send}, "GET kind/@/oneway"),
		on(operation{rights: keys.Manage, scope: anyPath}, "GET keys", "GET entities", "GET export", "POST console/links", "GET listeners"),
		on(operation{rights: keys.Manage},
			`POST entities | {"kind": "queue", "path": "@/NAME"}`, "GET entities/@/queue", `PATCH entities/@/queue | {"lock": "9s"}`,
			"GET entities?kind=subscription&under=@/topic", "GET export?under=@/queue", "DELETE entities/@/NAME",
			`POST apply | {"entities": [{"kind": "queue", "path": "@/NAME"}]}`, `POST apply?dryRun=true | {"entities": [{"kind": "queue", "path": "@/queue"}]}`,
			"GET "+rules, "POST "+rules+` | {"name": "r"}`, "PUT "+rules+` | {"name": "r"}`, "DELETE "+rules+"?name=r",
			`POST keys | {"name": "NAME", "rights": "send", "path": "@"}`),
		on(operation{rights: keys.Manage, hides: true}, "GET keys/spare", `PATCH keys/spare | {}`, "POST keys/spare/rotate", "POST keys/spare/finish", "DELETE keys/NAME"),
		on(operation{scope: operatorOnly}, "GET namespaces", `POST namespaces | {"name": "NAME"}`, `PATCH namespaces/NAME | {"entities": 5}`,
			"DELETE namespaces/NAME", "GET nodes", "GET backup"),
		on(operation{rights: keys.Manage, scope: wholeNamespace}, "GET traffic"))
}

func adminPortOperations() []operation {
	return slices.Concat(
		requests(operation{rights: keys.Manage, scope: defaultNamespace},
			"GET admin/debug/pprof/", "GET admin/debug/pprof/heap", "GET admin/debug/pprof/profile?seconds=1", "GET admin/debug/pprof/trace?seconds=0.01"),
		requests(operation{rights: keys.Listen, hides: true}, "GET admin/@/queue/messages"),
		requests(operation{rights: keys.Send, hides: true}, "POST admin/@/queue/messages | x"))
}

// probes are requests of every shape at every kind of name, whether or not they mean anything there.
func probes() (all []operation) {
	for _, leaf := range []string{"", "/queue", "/topic", "/topic/subscriptions/s", "/buffer", "/hub", "/tcp", "/web", "/site", "/oneway", "/hybrid"} {
		for _, suffix := range []string{"", "/", "/x", "/messages", "/messages/head", "/$x", "?api-version=1"} {
			for _, method := range []string{"GET", "POST", "PUT", "DELETE", "OPTIONS"} {
				all = append(all, requests(operation{}, method+" /@"+leaf+suffix)...)
			}
			all = append(all, socket(0, "/@"+leaf+suffix))
		}
		all = append(all, requests(operation{}, "GET admin/@"+leaf+"/messages", "GET /$api/kind/@"+leaf, "GET /$api/entities/@"+leaf)...)
		all = append(all, socket(0, "/$hc/@"+leaf+"/x?sb-hc-action=connect"), socket(0, "/$hc/@"+leaf+"?sb-hc-action=listen"), description("/@"+leaf+"/x"))
		all = append(all, overAMQP("attach to @"+leaf, 0, sendTo("@"+leaf))...)
		all = append(all, overAMQP("peek at @"+leaf, 0, manage("@"+leaf, "com.microsoft:peek-message", nil))...)
	}
	return all
}
