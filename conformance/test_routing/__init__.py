"""Each route type picks the model that NeMo Switchyard 0.3.0 picks, and the service endpoints keep their shape.

Only what a user can see is checked: which models are called, in what order, with which configured text.
Built-in prompts and the sequence of random choices are free to differ. The judges' reply formats are not,
because users' own prompts ask for them.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.deployment")
