package mirror

import (
	"slices"
	"strings"

	"s3-loader/internal/fault"
)

// This file compares the settings with those that a mirror was last merged under.

// keyOf is nil if the key is not known yet, and empty if there is none.
func (p *plan) keyOf(s state) []string {
	if p.override.Key != nil {
		return p.override.Key
	}
	return s.SourceKey
}

func sameKey(a, b []string) bool {
	return (a == nil) == (b == nil) && slices.Equal(normalKey(a), normalKey(b))
}

func normalKey(key []string) (normal []string) {
	for _, name := range key {
		normal = append(normal, strings.ToLower(name))
	}
	slices.Sort(normal)
	return normal
}

// hashingChanged reports whether the log has hashes of the key that the settings would no longer give.
func (p *plan) hashingChanged() bool {
	noted, found := p.history.log.noteOn(p.source.String(), p.name)
	return found && sameKey(noted.Key, p.next.Key) && noted.Hashing != p.hashingOf(p.next.Key) && !p.next.Reloaded.After(noted.Reloaded)
}

// hashingOf is empty if no column of the key is hashed.
func (p *plan) hashingOf(key []string) string {
	hashed := slices.DeleteFunc(slices.Clone(key), func(name string) bool { return !p.opts.IsHashed(name) })
	if len(hashed) == 0 {
		return ""
	}
	return hashOf(append(normalKey(hashed), p.opts.HashKey)...)
}

// hasNewReloadedAt is false once the setting is removed, since its reload has happened all the same.
func (p *plan) hasNewReloadedAt() bool {
	return !p.override.ReloadedAt.IsZero() && !p.override.ReloadedAt.Equal(p.before.ReloadedAt)
}

// takeReloadedAt raises the floor to the setting. If the setting has been lowered, so is the floor that it gave.
func (p *plan) takeReloadedAt() error {
	setting := p.override.ReloadedAt
	if !p.hasNewReloadedAt() {
		return nil
	}
	if setting.After(p.opts.Now()) {
		return &fault.Mistake{
			Problem: "reloadedAt in output.mirror.tables is in the future, so it would void every change until then", Remedy: "check its zone",
		}
	}
	p.next.ReloadedAt = setting
	if setting.After(p.next.Reloaded) || p.next.Reloaded.Equal(p.before.ReloadedAt) {
		p.next.floors = floors{Reloaded: setting}
	}
	return nil
}
