// Package atom is Azure Service Bus's admin API: entities, rules and access
// rules as Atom entries and feeds.
package atom

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
)

// defaultPageSize is that of a feed. One that is asked for is never cut down,
// since Go's client takes a page that is shorter than it asked for as the last.
const defaultPageSize = 100

// Handler serves the admin API.
type Handler struct{ Admin *admin.Service }

// resource is what a URL names.
type resource struct {
	kind          schema.Kind // empty where the URL does not say
	path          string      // an entity's, or what a list is beneath
	list          bool
	rules         bool
	rule          string
	namespaceInfo bool
}

// suffix is what follows the entity's path in the URL.
func (at resource) suffix() []string {
	if at.rules {
		return []string{"Rules", at.rule}
	}
	return nil
}

func locate(call *gate.Call) (at resource, found bool) {
	at.path = call.Path.String()
	rest := call.Rest
	is := func(i int, word string) bool { return i < len(rest) && strings.EqualFold(rest[i], word) }
	switch {
	case len(rest) == 0:
		return at, !call.Path.IsRoot()
	case call.Path.IsRoot() && is(0, "$namespaceinfo"):
		return resource{namespaceInfo: true}, len(rest) == 1
	case call.Path.IsRoot() && is(0, "$Resources"):
		at = resource{list: true}
		for _, kind := range schema.Kinds() {
			if is(1, string(kind)+"s") {
				at.kind = kind
			}
		}
		return at, len(rest) == 2 && at.kind != ""
	case call.Leaf == nil || call.Leaf.Kind != schema.Topic || !is(0, "Subscriptions"):
		// Nothing can be there, and the admin service will say why.
		at.path += "/" + strings.Join(rest, "/")
		return at, !strings.Contains(at.path, "/$") && !strings.Contains(at.path, "//")
	case len(rest) == 1:
		return resource{kind: schema.Subscription, path: at.path, list: true}, true
	}
	at = resource{kind: schema.Subscription, path: schema.SubscriptionPath(at.path, rest[1]), rules: is(2, "Rules")}
	if at.list = at.rules && len(rest) == 3; at.rules && len(rest) == 4 {
		at.rule = rest[3]
	}
	return at, rest[1] != "" && (len(rest) == 2 || at.rules && len(rest) <= 4)
}

// exchange is one request being answered.
type exchange struct {
	*Handler
	w        http.ResponseWriter
	r        *http.Request
	call     *gate.Call
	at       resource
	operator admin.Operator
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := exchange{Handler: h, w: w, r: r, call: gate.From(r)}
	if err := x.serve(); err != nil {
		WriteError(w, Status(err), inAzuresWords(err, r.Method, x.at))
	}
}

func (x *exchange) serve() error {
	if x.call.Refusal != nil {
		return x.call.Refusal
	}
	var found bool
	if x.at, found = locate(x.call); !found {
		return cmp.Or(x.call.Allow(0, x.call.Path, x.call.Rest...), gate.ErrNoSuchName(x.call.Path))
	}
	x.operator = x.Admin.As(x.call.Grant, x.forwardingGrants()...)
	switch method, at := strings.Replace(x.r.Method, http.MethodHead, http.MethodGet, 1), x.at; {
	case method == http.MethodGet && at.namespaceInfo:
		return x.getNamespace()
	case method == http.MethodGet && at.list && at.rules:
		return x.listRules()
	case method == http.MethodGet && at.list:
		return x.listEntities()
	case at.list || at.namespaceInfo:
	case method == http.MethodGet && at.rules:
		rule, err := x.operator.Rule(x.r.Context(), at.path, at.rule)
		return x.sendRule(http.StatusOK, rule, err)
	case method == http.MethodGet:
		entity, err := x.operator.Get(x.r.Context(), at.kind, at.path)
		return x.sendEntity(http.StatusOK, entity, err)
	case method == http.MethodPut:
		return x.put()
	case method == http.MethodDelete && at.rules:
		return x.operator.DeleteRule(x.r.Context(), at.path, at.rule)
	case method == http.MethodDelete:
		return x.operator.Delete(x.r.Context(), at.kind, at.path)
	}
	return cmp.Or(x.call.Allow(0, x.call.Path, x.call.Rest...), fault.New(fault.Invalid, "%.20s means nothing here; to send, POST to PATH/messages", x.r.Method))
}

// forwardingGrants are the further tokens that clients send for a forward's target.
func (x *exchange) forwardingGrants() (grants []keys.Grant) {
	for _, header := range [...]string{"ServiceBusSupplementaryAuthorization", "ServiceBusDlqSupplementaryAuthorization"} {
		if token := x.r.Header.Get(header); token != "" {
			if grant, err := x.Admin.Keys.Verify(x.r.Context(), x.call.Namespace, token); err == nil {
				grants = append(grants, grant)
			}
		}
	}
	return grants
}

func (x *exchange) heading(path, title string, updated time.Time) heading {
	return heading{x.call.Origin() + (&url.URL{Path: "/" + path}).EscapedPath(), title, x.call.Namespace, updated}
}

func (x *exchange) getNamespace() error {
	namespace := x.Admin.Keys.Namespace(x.call.Namespace)
	if namespace == nil {
		return gate.ErrNoSuchName(x.call.Path)
	}
	var d document
	d.entry(x.heading("$namespaceinfo", namespace.Name, namespace.Created), "NamespaceInfo", func() {
		d.time("CreatedTime", namespace.Created)
		d.text("MessagingSKU", "Standard")
		d.time("ModifiedTime", namespace.Created)
		d.text("Name", namespace.Name)
		d.text("NamespaceType", "Messaging")
	})
	return d.send(x.w, http.StatusOK, entryType)
}

// azurePath spells a subscription's path as JavaScript's client expects, and gives its title.
func azurePath(kind schema.Kind, path string) (spelled, title string) {
	if topic, name, ok := schema.CutSubscription(path); ok && kind == schema.Subscription {
		return topic + "/Subscriptions/" + name, name
	}
	return path, path
}

func (x *exchange) writeEntity(d *document, entity schema.Entity) {
	path, title := azurePath(entity.Kind, entity.Path)
	d.entry(x.heading(path, title, entity.Updated), descriptionName(entity.Kind), func() {
		d.describeEntity(entity, x.operator.AccessRules(entity))
	})
}

func (x *exchange) writeRule(d *document, rule schema.Rule) {
	path, _ := azurePath(schema.Subscription, x.at.path)
	d.longs = strings.Contains(x.r.UserAgent(), "azsdk-net")
	d.entry(x.heading(path+"/Rules/"+rule.Name, rule.Name, time.Now()), "RuleDescription", func() { d.describeRule(rule) })
}

func (x *exchange) sendEntity(status int, entity schema.Entity, err error) error {
	if err != nil {
		return err
	}
	var d document
	x.writeEntity(&d, entity)
	return d.send(x.w, status, entryType)
}

func (x *exchange) sendRule(status int, rule schema.Rule, err error) error {
	if err != nil {
		return err
	}
	var d document
	x.writeRule(&d, rule)
	return d.send(x.w, status, entryType)
}

// Page reads $skip and $top.
func Page(query url.Values) (skip, top int, err error) {
	skipped, skipErr := strconv.ParseUint(cmp.Or(query.Get("$skip"), "0"), 10, 31)
	size, topErr := strconv.ParseUint(cmp.Or(query.Get("$top"), "0"), 10, 31)
	if errors.Join(skipErr, topErr) != nil {
		return 0, 0, fault.New(fault.Invalid, "$skip and $top must be whole numbers that are not negative")
	}
	return int(skipped), cmp.Or(int(size), defaultPageSize), nil
}

func (x *exchange) listEntities() error {
	return sendFeed(x, x.writeEntity, func(skip, count int) ([]schema.Entity, error) {
		return x.operator.List(x.r.Context(), x.at.kind, x.at.path, skip, count)
	})
}

func (x *exchange) listRules() error {
	return sendFeed(x, x.writeRule, func(skip, count int) ([]schema.Rule, error) {
		rules, err := x.operator.Rules(x.r.Context(), x.at.path)
		return rules[min(skip, len(rules)):min(skip+count, len(rules))], err
	})
}

func sendFeed[T any](x *exchange, write func(*document, T), list func(skip, count int) ([]T, error)) error {
	query := x.r.URL.Query()
	skip, top, err := Page(query)
	if err != nil {
		return err
	}
	items, err := list(skip, top+1)
	if err != nil {
		return err
	}
	var d document
	d.element("feed", func() {
		h := x.heading(strings.Trim(x.r.URL.Path, "/"), x.call.Rest[len(x.call.Rest)-1], time.Now())
		if d.heading(h); len(items) > top {
			next := url.Values{"$skip": {strconv.Itoa(skip + top)}, "$top": {strconv.Itoa(top)}, "api-version": query["api-version"]}
			d.element("link", nil, "rel", "next", "href", h.url+"?"+next.Encode())
		}
		for _, item := range items[:min(top, len(items))] {
			write(&d, item)
		}
	}, "xmlns", atomNamespace)
	return d.send(x.w, http.StatusOK, feedType)
}
