/** The bundler copies such a file, and gives its address. */
declare module "*.bin" {
  const address: string;
  export default address;
}

declare module "*.toml" {
  const text: string;
  export default text;
}

declare module "*.csv" {
  const text: string;
  export default text;
}
