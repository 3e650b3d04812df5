// Package admin maps the administration of entities onto the broker, and checks
// the caller's rights. The Atom API, the JSON API and apply all go through it.
package admin

import (
	"context"
	"log/slog"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/registry"
)

// Brokers finds a namespace's broker.
type Brokers interface {
	For(ctx context.Context, namespace string) (*broker.Broker, error)
}

// Service administers the entities of all namespaces.
type Service struct {
	Brokers Brokers
	Keys    *keys.Keyring
	Tree    *registry.Tree
	Audit   *slog.Logger
}

// Operator is the Service as one caller may use it. Where a method takes a kind,
// the entity must be of that kind unless it is empty.
type Operator struct {
	service    *Service
	grant      keys.Grant
	forwarding []keys.Grant
}

// As returns the Service for a caller, who may bring further grants to show the
// right to send to a forwarding target.
func (s *Service) As(grant keys.Grant, forwarding ...keys.Grant) Operator {
	return Operator{s, grant, forwarding}
}

// Record notes in the audit log what a caller has done to an entity.
func (s *Service) Record(by keys.Grant, event, path string, more ...slog.Attr) {
	attributes := append([]slog.Attr{slog.String("namespace", by.Namespace), slog.String("path", path), slog.String("key", by.KeyName)}, more...)
	s.Audit.LogAttrs(context.Background(), slog.LevelInfo, event, attributes...)
}

func (o Operator) broker(ctx context.Context) (*broker.Broker, error) {
	return o.service.Brokers.For(ctx, o.grant.Namespace)
}

// MayManage returns why the caller may not manage the entity at path, or nil.
// suffix is what follows the path in the address, for a token made for just that.
func (o Operator) MayManage(path string, suffix ...string) error {
	_, err := o.managed(path, suffix...)
	return err
}

func (o Operator) managed(text string, suffix ...string) (names.Path, error) {
	path, err := names.Parse(text)
	if err != nil {
		return path, err
	}
	return path, o.grant.Allow(keys.Manage, path, suffix...)
}

func (o Operator) find(ctx context.Context, kind schema.Kind, text string, suffix ...string) (*broker.Entity, error) {
	path, refusal := o.managed(text, suffix...)
	if refusal != nil {
		return nil, refusal
	}
	b, err := o.broker(ctx)
	if err != nil {
		return nil, err
	}
	return entityOfKind(b, kind, path)
}

func entityOfKind(b *broker.Broker, kind schema.Kind, path names.Path) (*broker.Entity, error) {
	entity, err := b.Entity(path)
	if err == nil && kind != "" && schema.Kind(entity.Kind()) != kind {
		return nil, errOtherKind(fault.NotFound, entity, kind)
	}
	return entity, err
}

func errOtherKind(code fault.Code, entity *broker.Entity, wanted schema.Kind) error {
	return fault.New(code, "%s is a %s, not a %.40s; see: halfway %[2]s --help", entity.Path(), entity.Kind(), wanted)
}

// AccessRules returns the access rules of an entity that this Operator has described.
func (o Operator) AccessRules(entity schema.Entity) []keys.Rule {
	return o.service.Keys.RulesFor(o.grant, names.MustParse(entity.Path))
}

// SetAccessRules replaces an entity's access rules. They last no longer than the caller's access.
func (o Operator) SetAccessRules(ctx context.Context, entity schema.Entity, rules []keys.Rule) error {
	path, err := o.managed(entity.Path)
	switch {
	case err != nil, len(rules)+len(o.AccessRules(entity)) == 0:
		return err
	case entity.Kind == schema.Subscription:
		return fault.New(fault.Invalid, "a subscription has no access rules; make a key with --path %s", path)
	}
	if err = o.service.Keys.SetRulesFor(ctx, o.grant, path, rules); err == nil {
		o.service.Record(o.grant, "access rules set", entity.Path)
	}
	return err
}
