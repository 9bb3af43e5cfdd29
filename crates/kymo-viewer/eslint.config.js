import js from '@eslint/js';
import globals from 'globals';

const MARKUP = "An experiment holds its users' text. Build elements with dom.js, so that it stays text.";

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'prefer-const': ['error', { destructuring: 'all' }],
      'no-var': 'error',
      'no-eval': 'error',
    },
  },
  {
    files: ['page/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-syntax': [
        'error',
        { selector: 'Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML|srcdoc)$/]', message: MARKUP },
      ],
    },
  },
  { files: ['browser/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
