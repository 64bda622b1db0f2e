"""Our method: check, limit, guarantee, decide. docs/stratified.md states it in full."""

from fairhold.methods.stratified.method import Stratified

__all__ = ["Stratified"]
