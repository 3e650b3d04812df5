package main

import (
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

// keyFlags say what a key may do, and for how long.
type keyFlags struct {
	set          *pflag.FlagSet
	rights, path string
	domains      []string
	life         schema.Duration
	lastingRules bool
}

func (f *keyFlags) add(flags *pflag.FlagSet, expiryNote string) {
	f.set = flags
	flags.StringVar(&f.rights, "rights", "", "any of listen, send, manage (which includes both) and publish (with listen, may use --public)")
	flags.StringVar(&f.path, "path", "", "the `path` that the key covers; / covers everything")
	flags.StringSliceVar(&f.domains, "domain", nil, "a host `name`, or *.pattern, that the key may serve; repeatable")
	flags.Func("expires", "the `duration` from now for which the key works, such as 7d"+expiryNote, func(text string) error {
		return f.life.UnmarshalText([]byte(text))
	})
	flags.BoolVar(&f.lastingRules, "lasting-rules", false, "let any token that other code signs with the key make access rules that outlast the token")
}

// given returns the parts of a key whose flags were passed.
func (f *keyFlags) given() (changes keys.Changes, _ error) {
	if f.set.Changed("rights") {
		rights, err := keys.ParseRights(f.rights)
		if changes.Rights = &rights; err != nil {
			return changes, err
		}
	}
	if f.set.Changed("path") {
		if f.path == "" {
			// Most likely an unset shell variable, which must not widen the key.
			return changes, fault.New(fault.Invalid, "--path is empty; pass / to cover everything")
		}
		path, err := names.Parse(f.path)
		if changes.Path = &path; err != nil {
			return changes, err
		}
	}
	if f.set.Changed("domain") {
		changes.Domains = new(append([]string{}, f.domains...))
	}
	if f.set.Changed("expires") {
		if changes.Expires = new(time.Time); f.life != schema.Never {
			*changes.Expires = time.Now().Add(time.Duration(f.life)).UTC()
		}
	}
	if f.set.Changed("lasting-rules") {
		changes.LastingRules = &f.lastingRules
	}
	return changes, nil
}

func keyCreateCommand(a *app) *cobra.Command {
	var flags keyFlags
	command := &cobra.Command{
		Use:     "create NAME --rights RIGHT,… --path PATH",
		Short:   "Make a key, and print its invite and connection string",
		Example: "  halfway key create contractor --rights send --path office/ssh --expires 7d",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			terms, err := flags.given()
			if err != nil {
				return err
			}
			spec := struct {
				Name string `json:"name"`
				keys.Changes
			}{args[0], terms}
			return a.printIssued(call[native.IssuedKey](command.Context(), a, http.MethodPost, keysPath, spec))
		},
	}
	flags.add(command.Flags(), " (default: as long as your own)")
	_ = command.MarkFlagRequired("rights")
	_ = command.MarkFlagRequired("path")
	return command
}

func keyUpdateCommand(a *app) *cobra.Command {
	var flags keyFlags
	command := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change what a key may do, or when it expires",
		Long:    "Change what a key may do, or when it expires. Its secret stays. Its connections are cut, and its clients come back on the new terms.",
		Example: "  halfway key update contractor --expires 14d",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			changes, err := flags.given()
			if err != nil {
				return err
			}
			key, err := call[keys.Key](command.Context(), a, http.MethodPatch, keyPath(args[0]), changes)
			if err != nil {
				return err
			}
			return a.printLine(key, "Key %s may %s on /%s. Expires: %s.", key.Name, key.Rights, key.Path, showTime(key.Expires, "never"))
		},
	}
	flags.add(command.Flags(), ", or never")
	command.MarkFlagsOneRequired("rights", "path", "domain", "expires", "lasting-rules")
	return command
}
