"""Whether answers that a real model continues without prefill come out right."""
