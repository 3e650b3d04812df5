package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	client "example.com/halfway/client-agent"
	"example.com/halfway/credentials"
	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/locator"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sidecar"
	"example.com/halfway/internal/status"
	"example.com/halfway/internal/textfile"
	listener "example.com/halfway/listener-agent"
)

// entries returns the tables that are right, and refuses the others in the document.
func (f *agentFile) entries(document *sidecar.Document, topKeys *pflag.FlagSet, files sidecar.Files) (specs []sidecar.Spec) {
	linkKeys := newFlagSet(new(linkFlags).add)
	claimed := map[string]int{} // to the line of the entry that has it
	for _, table := range document.Entries {
		table.Settings = slices.DeleteFunc(table.Settings, func(s sidecar.Setting) bool {
			misplaced := topKeys.Lookup(s.Key) != nil && linkKeys.Lookup(s.Key) == nil
			if misplaced {
				document.Refuse(s.Line, "%s is for the whole agent; move it above the first [[expose]] or [[connect]]", s.Key)
			}
			return misplaced
		})
		for _, s := range document.Top.Settings {
			if _, own := table.Find(s.Key); !own && linkKeys.Lookup(s.Key) != nil {
				table.Settings = append(table.Settings, s)
			}
		}
		d := draft{file: f, document: document, table: table, files: files}
		if !d.read() {
			continue
		}
		if line, taken := claimed[d.claim]; taken {
			document.Refuse(table.Line, "the entry on line %d already has %s; change or remove one", line, d.claim)
			continue
		}
		claimed[d.claim] = table.Line
		specs = append(specs, d.Spec)
	}
	return specs
}

// draft is an entry that is being read.
type draft struct {
	sidecar.Spec
	file     *agentFile
	document *sidecar.Document
	table    sidecar.Table
	files    sidecar.Files

	name names.Path
	at   locator.Locator
	// claim is what no other entry may have.
	claim string
}

func (d *draft) read() (ok bool) {
	if d.Kind = d.table.Kind; d.Kind == status.Expose {
		return d.readExpose()
	}
	return d.readConnect()
}

// check refuses the entry unless err is nil.
func (d *draft) check(key string, err error) (ok bool) {
	if err != nil {
		d.document.Blame(d.table, key, err)
	}
	return err == nil
}

// apply fills a command's flags, and its two arguments. second is the key of the address.
func (d *draft) apply(add func(*pflag.FlagSet), second, otherwise string) (ok bool) {
	keys := newFlagSet(add)
	keys.StringVar(&d.Path, "path", "", "")
	keys.StringVar(&d.Address, second, "", "")
	if !d.document.Apply(d.table, keys) {
		return false
	}
	var err error
	if d.name, err = names.Parse(d.Path); err == nil && d.name.IsRoot() {
		err = errors.New(`the entry needs a path, such as path = "office/db"`)
	}
	ok = d.check("path", err)
	if d.at, err = locator.Parse(cmp.Or(d.Address, otherwise), "127.0.0.1"); d.Address == "" && otherwise == "" {
		err = fmt.Errorf(`the entry needs a %s, such as %[1]s = "5432"`, second)
	}
	if d.at.Scheme == locator.Unix && !strings.HasPrefix(d.at.Address, "@") {
		d.at.Address = d.document.Beside(d.at.Address)
		d.Address = "unix://" + d.at.Address
	}
	d.Version = d.version(keys)
	return d.check(second, err) && ok
}

// version covers the settings and the files that they name, but not the drain timeout,
// which can change under a running entry, nor what is in the identity file, which the
// entry itself may write.
func (d *draft) version(keys *pflag.FlagSet) string {
	hash := sha256.New()
	keys.VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "drain-timeout" {
			return
		}
		value, content := flag.Value.String(), ""
		if sidecar.NamesFile(flag) && flag.Name != "identity" && value != "" {
			d.files.Watch(value)
			content, _ = textfile.Read(value) // the entry's own check names the failure
		}
		fmt.Fprintf(hash, "%q%q", value, content)
	})
	return string(hash.Sum(nil))
}

func (d *draft) readExpose() (ok bool) {
	a, flags := d.file.app, &exposeFlags{}
	if !d.apply(flags.add, "target", "") {
		return false
	}
	options, err := flags.options(&app{stderr: io.Discard}) // which would log the same for each entry
	if !d.check("", err) {
		return false
	}
	if flags.identity == "" {
		d.file.noteIdentity.Do(func() { flags.identityFile(a) })
	}
	path, target := d.Path, d.Address
	_, err = listener.Expose(context.Background(), credentials.Credentials{}, path, target,
		slices.Concat(options, []listener.Option{listener.OnSession(agent.Ended()), listener.IdentityFile("")})...)
	if !errors.Is(err, net.ErrClosed) && !d.check("target", err) {
		return false
	}
	if d.claim = "the path " + d.name.Key(); flags.shared {
		d.claim += " and the target " + target
	}
	d.DrainTimeout = flags.drainTimeout
	d.Start = func(ctx context.Context, session *agent.Session) (sidecar.Instance, error) {
		e, err := flags.start(ctx, a, credentials.Credentials{}, path, target,
			slices.Concat(options, []listener.Option{listener.OnSession(session), listener.Logger(a.logger())}))
		return &exposeEntry{e, a, path, target, flags.public}, err
	}
	return true
}

func (d *draft) readConnect() (ok bool) {
	a, flags := d.file.app, &clientFlags{}
	if !d.apply(flags.add, "local", "0") {
		return false
	}
	options, err := flags.options(a)
	if !d.check("", err) {
		return false
	}
	open := func(session *agent.Session) (*client.Client, error) {
		return client.New(credentials.Credentials{}, slices.Concat(options, []client.Option{client.OnSession(session)})...)
	}
	trial, err := open(agent.Ended())
	if !d.check("pin", err) {
		return false
	}
	_ = trial.Close()
	if d.at.Scheme == locator.HTTPS {
		return d.check("local", errors.New("the local address has no TLS; write it as a port, or as http://HOST:PORT"))
	}

	path, local, anyPort := d.Path, &localAddress{text: d.Address}, d.at.Port() == "0"
	if d.claim = "the local address " + d.at.Address; anyPort {
		d.claim = "a free port for " + d.name.Key()
	} else if d.at.Scheme == locator.UDP {
		d.claim += " (UDP)"
	}
	d.DrainTimeout = flags.drainTimeout
	d.Start = func(ctx context.Context, session *agent.Session) (sidecar.Instance, error) {
		c, err := open(session)
		if err != nil {
			return nil, err
		}
		forwarder, err := c.Forward(ctx, path, local.get())
		if err != nil {
			_ = c.Close()
			return nil, err
		}
		if anyPort {
			local.keep(forwarder.Addr())
		}
		return &connectEntry{c, forwarder, a, path}, nil
	}
	return true
}
