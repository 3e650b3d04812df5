package main

import (
	"cmp"
	"maps"
	"slices"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/status"
	listener "example.com/halfway/listener-agent"
)

// publish lets `status` see this process until stop is called. Serving matters more
// than being seen, so a failure is only logged.
func (a *app) publish(command string, report func() status.Report) (stop func()) {
	stop, err := status.Publish(command, report, a.logger())
	if err != nil {
		a.logger().Warn("`halfway status` will not show this process; set "+status.FolderVariable+" to a folder of its own", "error", err)
		return func() {}
	}
	return stop
}

// publishStart is publish for a command that is waiting for the node's first answer.
func (a *app) publishStart(kind, path, address string) (stop func()) {
	entry := status.Entry{Kind: kind, Path: path, Address: address, State: status.Starting}.With(agent.Status{})
	report := status.Report{Error: "the node has yet to answer; `halfway doctor` finds out why", Entries: []status.Entry{entry}}
	stop, err := status.Publish(kind, func() status.Report { return report }, a.logger())
	if err != nil {
		return func() {} // publish logs it next
	}
	return stop
}

// publishListener is publish for expose and listen.
func (a *app) publishListener(kind, path, target string, e *listener.Endpoint) (stop func()) {
	return a.publish(kind, func() status.Report { return status.Of(e, []status.Entry{listenerEntry(kind, path, target, e)}) })
}

// publishClient is publish for connect and proxy, with an entry for each name in use.
func (a *app) publishClient(kind, path, address string, c *client.Client) (stop func()) {
	return a.publish(kind, func() status.Report {
		var entries []status.Entry
		inUse := c.Names()
		if kind == status.Proxy {
			// Its root is held for a while, just to check the key.
			maps.DeleteFunc(inUse, func(name string, _ client.Status) bool { return "/"+name == path })
			entries = append(entries, status.Entry{Kind: kind, Path: path, Address: address, State: status.Ready}.With(agent.Status{}))
		}
		for _, name := range slices.Sorted(maps.Keys(inUse)) {
			entries = append(entries, clientEntry(kind, name, address, inUse[name]))
		}
		return status.Of(c, entries)
	})
}

func listenerEntry(kind, path, target string, e *listener.Endpoint) status.Entry {
	entry := status.Entry{Kind: kind, Path: path, Address: target, Public: cmp.Or(e.PublicPort(), e.URL()), State: status.Ready}
	if !e.Registered() {
		entry.State, entry.Error = status.Waiting, "not registered with the node"
	}
	return entry.With(e.Status())
}

func clientEntry(kind, path, address string, links client.Status) status.Entry {
	entry := status.Entry{Kind: kind, Path: path, Address: address, State: status.Ready}.With(links)
	if entry.Route == "" || entry.Route == agent.RouteDown {
		entry.State, entry.Error = status.Waiting, "no link to a listener"
	}
	return entry
}
