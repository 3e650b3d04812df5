package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/sidecar"
	"example.com/halfway/internal/textfile"
)

// agentFlags are the keys above a file's first entry. Its linkFlags are the defaults
// of every entry.
type agentFlags struct {
	linkFlags
	credentials, ca, admin string
}

func (f *agentFlags) add(flags *pflag.FlagSet) {
	f.linkFlags.add(flags)
	flags.StringVar(&f.credentials, "credentials", "", "the `file` with an invite or a connection string (default: as for other commands)")
	flags.StringVar(&f.ca, "ca", "", "trust the node's certificate if this PEM `file` does (default: HALFWAY_CA)")
	flags.StringVar(&f.admin, "admin", "", "serve /livez, /readyz and /metrics at this `address`")
}

// agentFile makes a configuration of the sidecar's file.
type agentFile struct {
	app  *app
	path string
	// flags are the command line's, which take the place of the keys of their names.
	flags *pflag.FlagSet
	// noteIdentity says, just once, if listeners have nowhere to keep their key.
	noteIdentity sync.Once
	// top is what load last found above the entries.
	top agentFlags
}

func newFlagSet(add func(*pflag.FlagSet)) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	add(flags)
	return flags
}

func (f *agentFile) load(files sidecar.Files) (config sidecar.Config, err error) {
	files.Watch(f.path)
	text, err := textfile.Read(f.path)
	if err != nil {
		return config, fault.New(fault.Invalid, "cannot read the configuration: %w", err)
	}
	if strings.TrimSpace(text) == "" {
		// It is more likely to have been cut short than to ask for every entry to stop.
		return config, fault.New(fault.Invalid, "%s is empty; add [[expose]] or [[connect]] entries, or a comment to run none", f.path)
	}
	document := sidecar.Parse(f.path, text)

	var top agentFlags
	user := &app{}
	topKeys := newFlagSet(top.add)
	topKeys.StringVar(&user.profile, "profile", "", "")
	topKeys.StringVar(&user.namespace, "namespace", "", "")
	f.overrule(&document.Top, topKeys)
	accepted := document.Apply(document.Top, topKeys)
	if _, err := top.webSocket(); err != nil {
		document.Blame(document.Top, "", err)
	}
	if config.Admin = top.admin; top.admin != "" {
		if _, err := sidecar.ParseAdmin(top.admin); err != nil {
			document.Blame(document.Top, "admin", err)
		}
	}
	config.Entries = f.entries(document, topKeys, files)
	if err := document.Err(); err != nil || !accepted {
		return config, err
	}
	f.top = top
	config.Credentials, err = top.loadCredentials(document, user, files)
	return config, err
}

// overrule puts the flags that were passed in place of the table's settings.
func (f *agentFile) overrule(top *sidecar.Table, keys *pflag.FlagSet) {
	drop := func(names ...string) {
		top.Settings = slices.DeleteFunc(top.Settings, func(s sidecar.Setting) bool { return s.Line > 0 && slices.Contains(names, s.Key) })
	}
	f.flags.Visit(func(flag *pflag.Flag) {
		if keys.Lookup(flag.Name) == nil {
			return
		}
		if drop(flag.Name); flag.Name == "profile" || flag.Name == "credentials" {
			drop("profile", "credentials")
		}
		value := flag.Value.String()
		if absolute, err := filepath.Abs(value); err == nil && value != "" && sidecar.NamesFile(flag) {
			value = absolute
		}
		top.Settings = append(top.Settings, sidecar.Setting{Key: flag.Name, Values: []string{value}})
	})
}

func (f *agentFlags) loadCredentials(document *sidecar.Document, user *app, files sidecar.Files) (c credentials.Credentials, err error) {
	refuse := func(key string, err error) (credentials.Credentials, error) {
		if s, _ := document.Top.Find(key); s.Line == 0 {
			return credentials.Credentials{}, err
		}
		document.Blame(document.Top, key, err)
		return credentials.Credentials{}, document.Err()
	}
	ca, source := cmp.Or(f.ca, os.Getenv("HALFWAY_CA")), "credentials"
	files.Watch(ca)
	switch {
	case f.credentials == "":
		if dir, err := credentials.ConfigDir(); err == nil {
			files.Watch(filepath.Join(dir, "profiles")) // a login replaces a file there
		}
		source = "profile"
		c, err = user.credentials()
	case user.profile != "":
		err = fault.New(fault.Invalid, "credentials and profile are both set; remove one")
	case sas.IsInvite(filepath.Base(f.credentials)) || strings.Contains(strings.ToLower(f.credentials), "sharedaccess"):
		// Trying it as a path would put it in the log.
		err = fault.New(fault.Invalid, "credentials names a file; save the secret in one, or set HALFWAY_CONNECTION_STRING")
	default:
		files.Watch(f.credentials)
		c, err = credentials.LoadFile(f.credentials, "")
	}
	if err != nil {
		return refuse(source, err)
	}
	if err := c.Validate(); err != nil {
		return refuse(source, fmt.Errorf("%s: %w", c, err))
	}
	if c, err = c.Trusting(ca); err != nil {
		return refuse("ca", err)
	}
	c.Namespace = user.namespace
	node, err := dial.New(c)
	if err != nil {
		return refuse("ca", err)
	}
	node.Close()
	return c, nil
}
